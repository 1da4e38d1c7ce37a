"""Runs factories on real ranks over gloo, and prints what becomes of each: `referee.py FILE...`.

It needs nothing but torch, so that any release can be asked. Ranks are forked, since importing torch takes longest.
"""

import json
import logging
import multiprocessing
import os
import random
import runpy
import sys
import tempfile
import warnings
from pathlib import Path
from queue import Empty

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.pipelining import ScheduleGPipe
from torch.utils._pytree import tree_leaves, tree_map

ROWS, STEPS, PATIENCE = 4, 3, 60


def seeded(number, make, *arguments):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(number)
    return make(*arguments)


def loss_of(output, _target=None):
    return sum(each.square().sum() for each in tree_leaves(output) if torch.is_tensor(each) and each.requires_grad)


def accumulated(model, batch):
    halves = [tree_map(lambda t, i=i: t.chunk(2)[i] if torch.is_tensor(t) else t, batch) for i in range(2)]
    outputs = [model(*half) for half in halves]
    loss_of(outputs).backward()
    return tree_map(lambda *parts: torch.cat(parts), *outputs)


def state_of(module):
    weights = module.named_parameters(remove_duplicate=False)
    gradients = {name: torch.zeros_like(each) if each.grad is None else each.grad for name, each in weights}
    return gradients | dict(module.named_buffers())


def compare(case, schedule, stage, whole):
    for step in range(STEPS):
        batch = seeded(step, case["inputs"], 2 * ROWS)
        given = batch if stage.is_first else ()
        output = seeded(step, lambda given=given: schedule.step(*given, target=torch.zeros(2 * ROWS)))
        expected = seeded(step, accumulated, whole, seeded(step, case["inputs"], 2 * ROWS))
        wanted = state_of(whole)
        held = {name: value for name, value in state_of(stage.submod).items() if name in wanted}
        torch.testing.assert_close(held, {name: wanted[name] for name in held}, rtol=1e-4, atol=1e-4)
        if stage.is_last:
            assert type(output) is type(expected)
            torch.testing.assert_close(output, expected)
        if stage.is_last and not step and not case.get("DRAWS"):
            torch.testing.assert_close(output, seeded(0, case["build"]).train(whole.training)(*batch))
        whole.zero_grad()
        stage.submod.zero_grad()


def verdict_of_rank(case, rank, store):
    model = seeded(0, case["build"])
    try:
        pipe = seeded(0, case["split"], model, seeded(9, case["inputs"], ROWS))
    except Exception as error:
        return "stops", error.__cause__ or error
    if pipe.num_stages != case["STAGES"]:
        return "miscut", pipe.num_stages
    try:
        dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=case["STAGES"])
        stage = pipe.build_stage(rank, torch.device("cpu"))
        summing = {"scale_grads": False} if torch.__version__ >= "2.7" else {}
        whole = seeded(0, case["build"]).train(model.training and pipe.training)
        compare(case, ScheduleGPipe(stage, 2, loss_of, **summing), stage, whole)
        dist.barrier()
    except Exception as error:
        is_different = isinstance(error, (AssertionError, TypeError)) and "pipelining" not in _last_file(error)
        return "differs" if is_different else "crashes", error.__cause__ or error
    return "ok", ""


def _last_file(error):
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename


def report(case, rank, store, results):
    verdict, detail = verdict_of_rank(case, rank, store)
    results.put((verdict, f"{type(detail).__name__}: {str(detail).strip()[:120]}"))
    multiprocessing.Event().wait()  # A rank that left would make the others fail too.


def judge(path):
    case, context = runpy.run_path(path), multiprocessing.get_context("fork")
    results, found = context.Queue(), ("ok", "")
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        ranks = [context.Process(target=report, args=(case, rank, store, results)) for rank in range(case["STAGES"])]
        for rank in ranks:
            rank.start()
        for _ in ranks:
            try:
                found = results.get(timeout=PATIENCE) if found[0] == "ok" else found
            except Empty:
                found = "crashes", "a rank hangs or died"
        for rank in ranks:
            rank.kill()
            rank.join()
    return found


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2, 2),))  # imports all that it needs
    for name in sys.argv[1:]:
        print(json.dumps([Path(name).stem, *judge(name)]), flush=True)
