import pytest
from repair.spelling import attempts, first, tidy


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("kept.append(y)", "kept.append(y.detach())"),
        ("self.kept.appendleft(a + b)", "self.kept.appendleft((a + b).detach())"),
        ("kept.insert(0, -y)", "kept.insert(0, (-y).detach())"),
        ("kept.add(model(x))", "kept.add(model(x).detach())"),
        ("kept['train'].append(y)", "kept['train'].append(y.detach())"),
        ("log['kept'].append(y)", "log['kept'].append(y.detach())"),
        ("kept.setdefault(k, []).append(y)", "kept.setdefault(k, []).append(y.detach())"),
        ("kept.extend([y, 1, z])", "kept.extend([y.detach(), 1, z.detach()])"),
        ("kept.extend(f(v) for v in ys)", "kept.extend(f(v).detach() for v in ys)"),
        ("kept.extend(y.cpu())", "kept.extend(y.cpu().detach())"),
        ("kept += [y]", "kept += [y.detach()]"),
        ("kept = kept + [y]", "kept = kept + [y.detach()]"),
        ("kept = [*kept, y]", "kept = [*kept, y.detach()]"),
        ("kept = torch.cat((kept, y), 0)", "kept = torch.cat((kept, y.detach()), 0)"),
        ("kept[step] = y", "kept[step] = y.detach()"),
        ("kept[i], n = y, n + 1", "kept[i], n = y.detach(), n + 1"),
        ("node.kept: Tensor = y", "node.kept: Tensor = y.detach()"),
        ("kept = [f(x) for x in xs]", "kept = [f(x).detach() for x in xs]"),
        ("kept = {x: f(x) for x in xs}", "kept = {x: f(x).detach() for x in xs}"),
        ("kept.append(y if ok else None)", "kept.append(y.detach() if ok else None)"),
        ("alias.append(y)", "alias.append(y.detach())"),
        ("log.record('loss', y, len(x))", "log.record('loss', y.detach(), len(x))"),
        ("remember(kept, y)", "remember(kept, y.detach())"),
        ("other.append(x); kept.append(y)", "other.append(x); kept.append(y.detach())"),
        ("kept.append(G(z))", "kept.append(G(z).detach())"),
        ("kept.append(lambda v=y: v)", "kept.append(lambda v=y.detach(): v)"),
        ("kept.append(partial(show, y))", "kept.append(partial(show, y.detach()))"),
        ("kept.append({'at': step, 'v': [y]})", "kept.append({'at': step, 'v': [y.detach()]})"),
        ("kept[k] = (\n    y\n)", "kept[k] = (\n    y.detach()\n)"),
        ("if ok: kept.append(y)", "if ok: kept.append(y.detach())"),
    ],
)
def test_every_spelling_of_a_store(line, edited):
    assert first(f"{line}  #!", "detach-stored", "kept") == f"{edited}\n"


@pytest.mark.parametrize(
    "line",
    [
        "y = model(x)",
        "pass",
        "kept.append(y.detach())",
        "kept.append(y.item())",
        "one.append(x); two.append(y)",
        "self.other = y",
        "print(y)",
        "",
    ],
)
def test_a_change_that_does_not_fit_gives_no_edit(line):
    assert attempts(f"x = 1\n{line}  #!", "detach-stored", "kept") == []


def test_any_line_of_a_long_statement_will_do():
    source = """
        kept.append(
            model(  # the slow part
                x,  #!
            )
        )
    """
    assert first(source, "detach-stored", "kept") == tidy("""
        kept.append(
            model(  # the slow part
                x,
            ).detach()
        )
    """)


def test_a_guess_between_arguments_is_tried_but_never_suggested():
    source = "log.record(step, y)  #!"
    assert "log.record(step, y.detach())\n" in attempts(source, "detach-stored", "rows")
    assert attempts(source, "detach-stored", "rows", safe_only=True) == []


@pytest.mark.parametrize(
    ("use", "as_number"),
    [
        ("print(f'{sum(losses) / len(losses):.3f}')", True),
        ("plt.plot(np.array(losses[10:]))", True),
        ("best = min(losses); print('%.3f' % best)", True),
        ("for value in losses: print(f'{value:.2f}')", True),
        ("print(losses[-1])", False),
        ("print(f'{sum(losses)}')", False),
        ("def for_other_files(): return losses", False),
        ("torch.stack(losses).mean()", False),
        ("print((sum(losses) / 2).item())", False),
        ("best = min(losses); print(best.item())", False),
        ("print([value.item() for value in losses])", False),
        ("report(losses)", False),
    ],
)
def test_a_scalar_becomes_a_number_only_where_later_use_allows(use, as_number):
    source = f"import torch; losses = []\nlosses.append(loss)  #!\n{use}"
    tried = attempts(source, "detach-stored", "losses", value="scalar")
    stores = [text.splitlines()[1] for text in tried]
    tensors = ["losses.append(loss.detach())", "losses.append(loss.detach().clone())"]
    tensors.insert(1, "losses.append(loss.detach() if torch.is_tensor(loss) else loss)")
    assert stores == ["losses.append(loss.item())"] * as_number + tensors


def test_later_use_is_followed_through_a_return():
    source = """
        def fit():
            losses = []
            losses.append(loss)  #!
            return losses
        curve = fit()
        torch.stack(curve)
    """
    assert ".item()" not in first(source, "detach-stored", "losses", value="scalar")


@pytest.mark.parametrize(
    ("source", "value", "fields", "edited"),
    [
        ("kept.append((i, y, z))", "tuple", ["1"], "kept.append((i, y.detach(), z))"),
        ("kept.append({'i': i, 'y': y})", "object", ["y"], "{'i': i, 'y': y.detach()}"),
        ("kept.append(dict(i=i, y=y))", "object", ["y"], "dict(i=i, y=y.detach())"),
        ("class R:\n i: int\n y: T\nkept.append(R(a, b))", "object", ["y"], "R(a, b.detach())"),
        ("R = namedtuple('R', 'i, y')\nkept.append(R(a, b))", "tuple", ["y"], "R(a, b.detach())"),
        ("class R:\n def __init__(s, y): 0\nkept.add(R(b))", "object", ["y"], "R(b.detach())"),
        ("row = {'y': y}\nkept.append(row)", "object", ["y"], "row = {'y': y.detach()}"),
        ("kept.append(rnn(x, h))", "tuple", ["0"], "else v for v in rnn(x, h))"),
    ],
)
def test_only_the_fields_at_fault_are_detached(source, value, fields, edited):
    assert edited in first(f"{source}  #!", "detach-stored", "kept", value=value, fields=fields)


def test_a_dict_that_backward_also_reads_is_copied_at_the_store():
    source = """
        import torch
        row = {"loss": loss}
        row["loss"].backward()
        kept.append(row)  #!
    """
    lines = first(source, "detach-stored", "kept", value="object", fields=["loss"]).splitlines()
    assert lines[1] == 'row = {"loss": loss}'
    assert lines[3] == (
        "kept.append({k: v.detach() if torch.is_tensor(v) else v for k, v in row.items()})"
    )


def test_the_arguments_of_a_class_from_another_file_are_tried_in_turn():
    source = "kept.append(Row(step, tag, y[0]))  #!"
    tried = attempts(source, "copy-stored", "kept", value="object", fields=["value"])
    assert tried[1] == "kept.append(Row(step, tag, y[0].clone()))\n"


@pytest.mark.parametrize("line", ["kept[epoch].append(y)", "kept = (y, kept)", "inner.append(y)"])
def test_a_tensor_in_an_inner_container_is_not_split_into_rows(line):
    edited = first(f"{line}  #!", "detach-stored", "kept", value="tuple", fields=["0", "1"])
    assert edited == line.replace("(y", "(y.detach()") + "\n"


def test_an_object_from_elsewhere_is_rebuilt():
    tried = attempts("kept.append(out)  #!", "detach-stored", "kept", value="object", fields=["y"])
    assert (
        tried[0] == "import dataclasses\nkept.append(dataclasses.replace(out, y=out.y.detach()))\n"
    )


@pytest.mark.parametrize(
    ("line", "value", "edited"),
    [
        ("kept.append(y[:, 0])", "tensor", "kept.append(y[:, 0].clone())"),
        ("kept.append(y.cpu().numpy())", "array", "kept.append(y.cpu().numpy().copy())"),
        ("kept.append(loss.detach())", "scalar", "kept.append(loss.item())"),
        ("kept.append((y, z.numpy()))", "tuple", "kept.append((y.clone(), z.numpy().copy()))"),
    ],
)
def test_a_view_is_copied(line, value, edited):
    assert first(f"{line}  #!", "copy-stored", "kept", value=value) == f"{edited}\n"


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("total += loss", "total += loss.detach()"),
        ("self.total -= loss * x.size(0)", "self.total -= loss.detach() * x.size(0)"),
        ("total += loss * n", "total += (loss * n).detach()"),
        ("total['a'] += -(p * q).sum()", "total['a'] += -(p * q).sum().detach()"),
        ("total = total + error", "total = total + error.detach()"),
        ("total = .9*total + .1*x", "total = .9*total + .1*x.detach()"),
        ("total = m * total + (1 - m) * x", "total = m * total + (1 - m) * x.detach()"),
        ("total = (total * n + x) / (n + 1)", "total = (total * n + x.detach()) / (n + 1)"),
        ("total = total + x + eps", "total = (total + x + eps).detach()"),
        ("total = torch.maximum(total, x)", "total = torch.maximum(total, x).detach()"),
        ("total[k] = total.get(k, 0) + x", "total[k] = total.get(k, 0) + x.detach()"),
        (
            "total = x if total is None else total + x",
            "total = x.detach() if total is None else total + x.detach()",
        ),
        ("self.total.add_(x, alpha=m)", "self.total.add_(x.detach(), alpha=m)"),
        ("total.mul_(d).add_((1 - d) * x)", "total.mul_(d).add_((1 - d) * x.detach())"),
        ("total.index_add_(0, rows, x)", "total.index_add_(0, rows, x.detach())"),
        ("monitor.record(logits)", "monitor.record(logits.detach())"),
    ],
)
def test_what_is_added_is_detached(line, edited):
    assert first(f"{line}  #!", "detach-added", "total") == f"{edited}\n"


def test_a_meter_that_also_gets_floats_has_a_second_way():
    tried = attempts("import torch\nself.total += value * n  #!", "detach-added", "total")
    assert tried[1] == "import torch\nwith torch.no_grad():\n    self.total += value * n\n"


def test_a_plain_assignment_is_no_total():
    assert attempts("total = model(x)  #!", "detach-added", "total") == []
