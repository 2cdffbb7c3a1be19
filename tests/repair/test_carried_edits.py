from repair.spelling import attempts, first, tidy


def cut(source, name="h", **details):
    return first(source, "detach-carried", name, **details)


def test_a_tensor_is_detached_where_it_is_fed_back():
    source = """
        h = torch.zeros(3)
        for x in data:  #loop
            y, h = rnn(x, h)  #!
            y.backward()
    """
    assert "    y, h = rnn(x, h.detach())\n" in cut(source)


def test_a_state_that_starts_as_none_is_guarded():
    source = """
        h = None
        for x in data:  #loop
            y, h = rnn(x, h)  #!
            y.backward()
    """
    assert cut(source, value="tuple") == tidy("""
        h = None
        for x in data:
            if h is not None:
                h = tuple(part.detach() for part in h)
            y, h = rnn(x, h)
            y.backward()
    """)


def test_the_cut_stays_outside_the_time_loop():
    source = """
        h, c = first_state()
        for window in data:  #loop
            loss = 0

            # unroll
            for x in window:
                h, c = cell(x, (h, c))  #! h
                loss += error(h)
            loss.backward()
    """
    assert cut(source) == tidy("""
        h, c = first_state()
        for window in data:
            loss = 0

            h = h.detach()
            # unroll
            for x in window:
                h, c = cell(x, (h, c))
                loss += error(h)
            loss.backward()
    """)


def test_the_cut_precedes_an_earlier_read():
    source = """
        h = zeros()
        for x in data:  #loop
            context = attend(h)
            h = cell(context, h)  #!
            h.sum().backward()
    """
    assert "    h = h.detach()\n    context = attend(h)\n" in cut(source)


def test_a_time_loop_inside_forward():
    source = """
        class Net:
            def reset(self):
                self.h = None
            def forward(self, xs):
                if self.h is None:
                    self.h = zeros()
                for x in xs:
                    self.h = self.cell(x, self.h)  #!
                return self.h
    """
    assert "    self.h = self.h.detach()\n        for x in xs:\n" in cut(source)


def test_a_state_saved_at_the_end_is_detached_there():
    source = """
        def forward(self, xs):
            state = self.h
            out, state = self.rnn(xs, state)
            self.h = state  #!
            return out
    """
    assert "self.h = tuple(part.detach() for part in state)\n" in cut(source, value="tuple")


def test_a_forward_that_is_called_for_each_time_step_is_cut_by_its_caller():
    source = """
        class Net:
            def __init__(self):
                self.h = zeros()
            def forward(self, x):
                self.h = self.cell(x, self.h)  #!
                return self.h
        for window in data:  #loop
            for x in window:
                y = model(x)
            y.backward()
            optimizer.step()
            print(y)
    """
    suggested = first(source, "detach-carried", "h", holder="model.h", safe_only=True)
    assert suggested == cut(source, holder="model.h")
    assert "    optimizer.step()\n    model.h = model.h.detach()\n    print(y)\n" in suggested
    assert "self.cell(x, self.h)" in suggested


def test_with_a_backward_pass_every_few_turns_the_cut_can_follow_it():
    source = """
        h = zeros()
        for t, x in enumerate(data):  #loop
            h = cell(x, h)  #!
            if t % 5 == 4:
                h.sum().backward()
    """
    ending = "        h.sum().backward()\n        h = h.detach()\n"
    assert any(text.endswith(ending) for text in attempts(source, "detach-carried", "h"))


def test_a_state_of_the_validation_loop_is_cut_inside_that_loop():
    source = """
        h = zeros()
        for epoch in range(9):
            for x in training:
                model(x).backward()
            for x in validation:  #loop
                h = cell(x, h)  #!
    """
    assert "        h = cell(x, h.detach())\n" in cut(source)


def test_a_time_loop_is_no_step_when_a_later_loop_backpropagates_it():
    source = """
        h = zeros()
        for window in data:
            for x in window:  #loop
                h = cell(x, h)  #!
            for head in heads:
                head(h).backward(retain_graph=True)
    """
    assert "    h = h.detach()\n    for x in window:\n" in cut(source)


def test_a_list_of_states_stays_a_list():
    source = """
        h = [zeros(), zeros()]
        for x in data:  #loop
            y, h = rnn(x, h)  #!
    """
    assert "h = [part.detach() for part in h]" in cut(source, value="tuple")


def test_a_line_that_does_not_assign_the_state_gives_no_edit():
    assert cut("for x in data:  #loop\n    y = rnn(x, h)  #!") is None


def test_a_state_that_starts_as_a_number_is_tested_first():
    source = """
        trace = 0
        for x in data:  #loop
            trace = 0.9 * trace + model(x)  #!
            trace.sum().backward()
    """
    cut = '    if hasattr(trace, "detach"):\n        trace = trace.detach()\n'
    assert cut in first(source, "detach-carried", "trace")


def test_an_input_that_is_optimised_by_hand_goes_on_asking_for_its_gradient():
    source = """
        x = start()
        for _ in range(99):  #loop
            (g,) = torch.autograd.grad(model(x), x)
            x = x + 0.1 * g.sign()  #!
    """
    assert "x.detach().requires_grad_()" in first(source, "detach-carried", "x")
