"""The supervisor and the real probe together."""

import json
import os
import signal
import socket
import sys

import psutil
from support import UNLEAK, line_of, survivors, unleak, wait_for, watch, write

LEAKING = """
    import itertools, os, time
    import torch
    model = torch.nn.Linear(64, 256)
    history = []
    print("pid", os.getpid(), flush=True)
    try:
        for step in itertools.count(1):
            output = model(torch.ones(256, 64))
            output.sum().backward()
            history.append(output.detach())
            print("step", step, flush=True)
            time.sleep(0.02)
            if os.path.exists("enough"):
                break
    finally:
        print("cleaned up")
"""
STORE = line_of(LEAKING, "history.append")


def steps_taken(job):
    return job.stdout.count("step")


def saved_report(folder, *words):
    done = unleak("report", "--json", "saved.json", *words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads((folder / "saved.json").read_text())


def test_steps_stops_an_endless_program(tmp_path):
    done = watch(tmp_path, LEAKING, "--steps", "30")
    assert (done.returncode, done.report["outcome"]["state"]) == (0, "steps")
    assert done.stdout.count("step") in (29, 30)
    assert done.stdout.endswith("cleaned up\n")
    assert done.report["findings"][0]["line"] == STORE
    assert survivors(tmp_path) == []


def test_limit_stops_the_first_forward_pass_and_names_its_loop(tmp_path):
    source = """
        import atexit, resource
        import torch
        atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))

        class Reader(torch.nn.Module):
            def __init__(self, hops):
                super().__init__()
                self.hops, self.gate = hops, torch.nn.Parameter(torch.ones(512))

            def forward(self, state):
                for _ in range(self.hops):
                    state = torch.tanh(state * self.gate)
                return state

        Reader(4000)(torch.ones(512, 512)).sum().backward()
    """
    done = watch(tmp_path, source, "--limit", "700M")
    assert (done.returncode, done.report["outcome"]["state"]) == (3, "limit")
    assert int(done.stdout) < (700 + 512) * 1024
    loop = line_of(source, "for _ in")
    assert {loop, loop + 1} & {finding["line"] for finding in done.report["findings"]}
    assert survivors(tmp_path) == []


def test_a_running_job_announces_answers_and_is_reported_after_sigkill(tmp_path, start):
    write(tmp_path, LEAKING)
    job = start(*UNLEAK, "run", "--json", "report.json", "train.py")
    job.wait_for("unleak: error[")
    assert f"train.py:{STORE}" in job.stderr

    text, report = saved_report(tmp_path, "--now")
    assert (report["outcome"]["state"], report["holdings"][0]["holder"]) == ("running", "history")
    assert "holders: largest first" in text
    asked_at = steps_taken(job)
    wait_for(lambda: steps_taken(job) > asked_at + 5)

    os.kill(int(job.stdout.split()[1]), signal.SIGKILL)
    assert job.wait() == -signal.SIGKILL
    assert job.stderr.count("unleak: error[") == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["outcome"]["signal"]) == ("leak", signal.SIGKILL)
    assert "killed" in [finding["code"] for finding in report["findings"]]
    assert saved_report(tmp_path)[1] == report
    wait_for(lambda: survivors(tmp_path) == [])


def test_two_agents_with_one_folder_make_one_report(tmp_path, start):
    source = """
        import torch
        import torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 256))
        history = []
        while True:
            output = model(torch.ones(256, 64))
            output.sum().backward()
            if dist.get_rank() == 1:
                history.append(output.detach())
    """
    write(tmp_path, source)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    loopback = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
    agents = [
        start(
            *[*UNLEAK, "run", "--out", "shared", "--steps", "40", "--"],
            *[sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={node}"],
            *["--master-addr=127.0.0.1", f"--master-port={port}", "train.py"],
            GLOO_SOCKET_IFNAME=loopback,
        )
        for node in range(2)
    ]
    assert [agent.wait() for agent in agents] == [0, 0], agents[0].stderr + agents[1].stderr
    _, report = saved_report(tmp_path, "shared")
    finding = report["findings"][0]
    assert (finding["line"], finding["processes"]) == (line_of(source, ".append"), ["rank 1"])
    assert {timeline["process"] for timeline in report["timelines"]} == {"rank 0", "rank 1"}
    assert survivors(tmp_path) == []
