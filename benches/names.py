"""Ranking and resolving names, beside rapidfuzz, a difflib loop and CrewAI."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from rapidfuzz import fuzz, process

from benches import inputs, peers
from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from toolmend import NameIndex, UnknownToolError


class Workload:
    """A catalogue, and misspelt names whose nearest match is the name that was meant."""

    def __init__(self, size: int, count: int) -> None:
        self.names = inputs.catalogue(size)
        self.index = NameIndex(self.names)
        # How many of the queries are given to peers that take seconds for the lot.
        self.slow_count = max(1, min(20, 30_000 // size))
        self.asked, self.meant, self.best_five = [], [], []
        for written, meant in inputs.typos(self.names, count):
            (first, score), (_, runner_up), *_ = best = self._difflib_best_five(written)
            nearest = process.extractOne(written, self.names, scorer=fuzz.ratio)[0]
            if first == nearest == meant and score > max(0.85, runner_up):
                self.asked.append(written)
                self.meant.append(meant)
                self.best_five.append(best)

    def _difflib_best_five(self, asked: str) -> list[tuple[str, float]]:
        """rapidfuzz's ratio is never below difflib's, so its order says when to stop looking."""
        best = []
        for name, bound, at in process.extract(asked, self.names, scorer=fuzz.ratio, limit=None):
            if len(best) == 5 and bound / 100 < -best[-1][0] - 1e-9:
                break
            best = sorted([*best, (-SequenceMatcher(None, name, asked).ratio(), at, name)])[:5]
        return [(name, -score) for score, _, name in best]

    def finds_meant(self, call, read=lambda answer: answer, first: int | None = None) -> Contender:
        return Contender(call, self.asked[:first], self.meant[:first], read)

    def best_match(self) -> dict[str, Contender]:
        index, names = self.index, self.names
        return {
            "toolmend": self.finds_meant(
                lambda asked: index.rank(asked, limit=1, cutoff=0.85), _first_name
            ),
            "rapidfuzz `extractOne`": self.finds_meant(
                lambda asked: process.extractOne(asked, names, scorer=fuzz.ratio, score_cutoff=85),
                lambda match: match[0],
            ),
            "difflib loop": self.finds_meant(
                lambda asked: _difflib_loop(asked, names), first=self.slow_count
            ),
        }

    def top_five(self) -> dict[str, Contender]:
        index, names = self.index, self.names
        return {
            "toolmend": Contender(
                lambda asked: index.rank(asked, limit=5),
                self.asked,
                self.best_five,
                lambda matches: [(match.name, match.score) for match in matches],
            ),
            "rapidfuzz `extract`": self.finds_meant(
                lambda asked: process.extract(asked, names, scorer=fuzz.ratio, limit=5), _first_name
            ),
        }

    def batch(self) -> dict[str, Contender]:
        def cdist(asked: Sequence[str]) -> Sequence[int]:
            scores = process.cdist(
                asked, self.names, scorer=fuzz.ratio, score_cutoff=85, workers=-1
            )
            return scores.argmax(axis=1)

        return {
            "toolmend": Contender(
                lambda asked: self.index.rank_many(asked, limit=1, cutoff=0.85),
                [self.asked],
                [self.meant],
                lambda rankings: [*map(_first_name, rankings)],
            ),
            "rapidfuzz `cdist`": Contender(
                cdist, [self.asked], [self.meant], lambda best: [self.names[at] for at in best]
            ),
        }

    def resolution(self) -> dict[str, Contender]:
        """Times the typos that `resolve` mends; the accuracy section counts those it refuses."""
        mended = [
            pair for pair in zip(self.asked, self.meant, strict=True) if self._resolves(pair[0])
        ]
        return {
            "toolmend": Contender(self.index.resolve, *zip(*mended, strict=True)),
            "CrewAI `_select_tool`": self.finds_meant(
                peers.crewai_select(self.names), first=self.slow_count
            ),
        }

    def _resolves(self, asked: str) -> bool:
        try:
            return bool(self.index.resolve(asked))
        except UnknownToolError:
            return False


def _first_name(matches: Sequence[Sequence[str]]) -> str:
    return matches[0][0]


def _difflib_loop(asked: str, names: Sequence[str]) -> str:
    return max(names, key=lambda name: SequenceMatcher(None, name, asked).ratio())


# The work, its contenders, and how many times faster than the first peer it should be, by size.
RACES = [
    ("`rank(limit=1, cutoff=0.85)`", Workload.best_match, {100: 2, 1_000: 8, 10_000: 25}),
    ("`rank(limit=5)`", Workload.top_five, {100: 1.25, 1_000: 2, 10_000: 6}),
    ("`rank_many(limit=1, cutoff=0.85)`", Workload.batch, {100: 1.25, 10_000: 5}),
    ("`resolve`", Workload.resolution, {10_000: 20_000}),
]
CHARTED = {Workload.resolution: "Mend a misspelt name"}


def run(bench: Bench) -> Iterator[Result]:
    sizes = bench.size([100, 1_000, 10_000, 100_000], [100])
    workloads = [Workload(size, 20 if size > 10_000 else 200) for size in sizes]
    rows = []
    for work, contenders, goals in RACES:
        for size, workload in zip(sizes, workloads, strict=True):
            seconds = bench.race(f"{work}, {size:,} names", contenders(workload))
            ours = seconds.pop("toolmend")
            rows += [
                [work, f"{size:,}", duration(ours), peer, duration(theirs), times(theirs / ours)]
                for peer, theirs in seconds.items()
            ]
            peer, theirs = next(iter(seconds.items()))
            if size in goals:
                measure = f"speed beside {peer}"
                yield Target(f"{work}, {size:,} names", measure, theirs / ours, goals[size])
            chart = CHARTED.get(contenders) if size == 10_000 else None
            label = f"{chart}, {size:,} tools" if chart else f"{work}, {size:,} names"
            yield Speedup(label, peer.replace("`", ""), ours, theirs, charted=bool(chart))
    yield Table(
        "Finding a name",
        ["Work", "Names", "toolmend", "Peer", "Peer's time", "Speed-up"],
        rows,
        "Each query is an AWS operation's name with one typo; 100,000 names are the same names "
        "under five prefixes. toolmend sanitises each query and gives difflib's scores exactly, "
        "whereas rapidfuzz is handed clean names and computes its own, simpler ratio. A batch is "
        "about 200 queries (20 at 100,000 names), and both sides may use every core. A speed-up "
        "under 1x is a loss.",
    )
