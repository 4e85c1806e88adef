from zoo.cli.arguments import Overrides, Recipe

CHECKED = {
    "given": "no given group crosses it",
    "inferred": "checked from the audio alone, which can miss relatives",
    "none": "not checked: files from one recording or speaker would leak",
}


def check(recipe: Recipe, overrides: Overrides = None) -> None:
    """Validate a recipe and audit its data and split. Nothing is trained."""
    from zoo.config.recipe import read_grid
    from zoo.progress import duration, printable
    from zoo.report.terminal import print_table
    from zoo.report.wording import UNITS
    from zoo.runner.plan import check_resources, plan

    planned = plan(read_grid(recipe, overrides or ()))
    for one in planned:
        check_resources(one.combination)
    for corpus in {id(one.corpus.dataset): one.corpus for one in planned}.values():
        dataset, groups = corpus.dataset, len(set(corpus.group_ids))
        kind = "inferred " if corpus.groups.origin == "inferred" else ""
        length = f"{seconds:.0f} s" if 100 <= (seconds := corpus.judged_s) < 1000 else duration(seconds)
        audio = "audio" if all(clip.is_fully_judged for clip in dataset.clips) else "judged audio"
        size = f"{len(dataset.clips):,} {UNITS[dataset.task]} in {groups:,} {kind}groups, {length} of {audio}"
        several = ", multi-label" if dataset.multi_label and dataset.task == "classify" else ""
        print(printable(f"{dataset.name}: {size}, {len(dataset.labels)} classes{several}"))
        counts = [(label, str(count)) for label, count in dataset.counts.items()]
        print_table(["Class", "Events" if dataset.task == "detect" else "Clips"], counts, numbers=True)
        print()
    rows = []
    for one in planned:
        leak = f"{one.protocol.leak:.1%} of test clips leak" if one.protocol.leak else CHECKED[one.corpus.groups.origin]
        rows.append((one.combination.id, one.protocol.name, leak))
    print_table(["Combination", "Protocol", "Split"], rows)
