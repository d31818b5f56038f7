"""Each benchmark times our code and a peer in the same run. The ratios are printed at the end, and never asserted."""

import time

import pytest

RATIOS = {}


@pytest.fixture
def against(benchmark, request):
    def compare(ours, peer, peer_name, target, peer_rounds=1, rounds=5, peer_factor=1):
        """`peer` makes the function to time, so that its set-up is not counted. Returns both results."""
        result = benchmark.pedantic(ours, rounds=rounds, warmup_rounds=int(rounds > 2))
        times = []
        for _ in range(peer_rounds):
            function = peer()
            start = time.perf_counter()
            theirs = function()
            times.append((time.perf_counter() - start) * peer_factor)
        seconds = benchmark.stats.stats.min
        benchmark.extra_info.update(peer=peer_name, peer_seconds=min(times), ratio=min(times) / seconds, target=target)
        figures = f"{seconds:.4f}", peer_name, f"{min(times):.4f}", f"{min(times) / seconds:.1f}", target
        RATIOS[request.node.nodeid] = request.node.name.removeprefix("test_"), *figures
        return result, theirs

    return compare


def pytest_terminal_summary(terminalreporter):
    from tabulate import tabulate

    # Where the two results differ, the ratio means nothing.
    rows = [RATIOS[one.nodeid] for one in terminalreporter.stats.get("passed", []) if one.nodeid in RATIOS]
    terminalreporter.write_line(
        tabulate(rows, ["work", "ours, s", "peer", "peer, s", "ratio", "target"], disable_numparse=True)
    )
