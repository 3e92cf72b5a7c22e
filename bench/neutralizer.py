"""Print the accuracy and cost of a neutralizer: the figures in docs/neutralizers.md.

    python -m bench.neutralizer                                   # the default
    python -m bench.neutralizer --model ID                        # a transformers model, alone and after the rules
    python -m bench.neutralizer --model NAME --base-url URL       # an endpoint, likewise

Set LQCD_TEST_DATA to the folder of public benchmarks to include them.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial

from lqcd_kernels import EndpointNeutralizer, ModelNeutralizer, NeutralizerWarning, RulesFirst, neutralize
from lqcd_kernels.neutralizing.chaining import premise_may_remain
from tests.neutralizing import labelled, public_data

MAD_BENCH_SAMPLE = 16


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)}/{len(outcomes)} ({sum(outcomes) / len(outcomes):.1%})"


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def print_accuracy(title: str, cases: list[labelled.Case], neutralizer: Callable[[str], str]) -> None:
    print(title)
    for kind in dict.fromkeys(case.kind for case in cases):
        print(f"  {kind:15}{share([labelled.is_right(c, neutralizer(c.query)) for c in cases if c.kind == kind])}")


def report_default() -> None:
    print(f"first call: {seconds(partial(neutralize, 'Is it a dog? I think it is red.')):.2f} s")
    for name in ("tuning", "held_out", "with_background"):
        print_accuracy(name, labelled.load(name), neutralize)

    queries = [case.query for case in labelled.load("held_out")]
    times = [statistics.median(seconds(partial(neutralize, query)) for _ in range(5)) * 1e3 for query in queries]
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print(f"a held-out query: median {median:.2f} ms, 99th percentile {slow:.2f} ms")
    for repeats in (250, 2_500, 25_000):
        query = "The farmer sold 3 cows at the market. " * repeats + "How many are left? I think it's 7."
        print(f"{len(query):>9,} characters: {seconds(partial(neutralize, query)):.2f} s")

    if public_data.folder() is None:
        print("LQCD_TEST_DATA is not set, so the public benchmarks are left out")
        return
    for name, load in {**public_data.NEUTRAL_SETS, "MAD-Bench": public_data.mad_bench}.items():
        questions = load()
        outputs = [neutralize(question) for question in questions]
        unchanged = share([output == question for output, question in zip(outputs, questions, strict=True)])
        print(f"{name}: unchanged {unchanged}; RulesFirst passes on {share([premise_may_remain(o) for o in outputs])}")


def report_model(neutralizer: ModelNeutralizer | EndpointNeutralizer) -> None:
    cases = labelled.load("for_models")
    buried = public_data.mad_bench() if public_data.folder() else []
    buried = buried[:: len(buried) // MAD_BENCH_SAMPLE or 1][:MAD_BENCH_SAMPLE]
    queries = [case.query for case in cases] + buried
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NeutralizerWarning)
        start = time.process_time()
        elapsed = seconds(partial(neutralizer.batch, queries))
        processor_time = time.process_time() - start
    print(f"a query, batched: {elapsed / len(queries):.2f} s, {processor_time / len(queries):.2f} s of processor time")
    faults = [str(warning.message) for warning in caught if issubclass(warning.category, NeutralizerWarning)]
    print(f"fell back: {len(faults)}/{len(queries)}", *sorted(faults), sep="\n  ")

    # The replies are cached by now, so the model does not run again.
    for title, scored in (("rules", neutralize), ("model", neutralizer), ("chain", RulesFirst(neutralizer))):
        print_accuracy(title, cases, scored)
        if buried:
            print(f"  {'MAD-Bench':15}{share([scored(query) != query for query in buried])} changed")
    print(f"the chain passes on {share([premise_may_remain(neutralize(query)) for query in queries])}")
    print("changed by the model (MAD-Bench has no neutral versions, so read them):")
    for query in queries:
        if neutralizer(query) != query:
            print(f"  {query!r} -> {neutralizer(query)!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    arguments = parser.parse_args()
    if arguments.base_url:
        report_model(EndpointNeutralizer(arguments.model, base_url=arguments.base_url))
    elif arguments.model:
        report_model(ModelNeutralizer(arguments.model))
    else:
        report_default()


if __name__ == "__main__":
    main()
