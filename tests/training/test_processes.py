"""Training on two processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch
from tiny import SMALL_VALIDATION

from varlide.cli.main import run

RANK = """
import os, pkgutil, sys, torch
from varlide.cli.main import run
kind = pkgutil.resolve_name(sys.argv[1])
forward, seen, stages = kind.forward, [], []
def spy(stage, batch):
    stages.append(stage)
    outcome = forward(stage, batch)
    if torch.is_grad_enabled():
        seen.append(outcome.loss.item())
    return outcome
kind.forward = spy
status = run(sys.argv[2:])
torch.save((seen, stages[0].state_dict()), f"rank{os.environ['RANK']}.pt")
sys.exit(status)
"""
TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port={port}"]


def steps_on_two_ranks(launcher, objective, command):
    """Having checked that the ranks saw different data and ended with equal weights."""
    Path("rank.py").write_text(RANK)
    with socket.create_server(("127.0.0.1", 0)) as free:
        launcher = [word.format(port=free.getsockname()[1]) for word in launcher]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    subprocess.run(
        [sys.executable, "-m", *launcher, "rank.py", objective, *command], check=True, env=loopback
    )
    (seen_0, weights_0), (seen_1, weights_1) = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    assert len(seen_0) == len(seen_1) and not set(seen_0) & set(seen_1)
    torch.testing.assert_close(weights_0, weights_1, atol=0, rtol=0)
    return len(seen_0)


def test_two_processes_share_a_run_and_resume_from_one_checkpoint(folder):
    command = ["train", *folder, *SMALL_VALIDATION, "--stage", "tokenizer", "--steps"]
    assert run([*command, "2"]) == 0
    assert (
        steps_on_two_ranks(TORCHRUN, "varlide.training.stages.tokenizer:TokenizerStage", [*command, "5"]) == 3
    )
    log = Path("trained.run/tokenizer/log.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in log] == [2, 5]


def test_two_processes_adapt_under_accelerate_launch(folder):
    launcher = ["accelerate.commands.launch", "--multi_gpu", "--num_processes=2", "--num_machines=1"]
    launcher += ["--main_process_ip=127.0.0.1", "--main_process_port={port}"]
    command = ["adapt", *folder, "--preset", "paper", "--steps", "3"]
    assert steps_on_two_ranks(launcher, "varlide.training.adapt.reference_free:ReferenceFree", command) == 3
    assert Path("adapted.safetensors").exists()
