from zoo.cli.arguments import Overrides, Recipe


def check(recipe: Recipe, overrides: Overrides = None) -> None:
    """Validate a recipe and audit its data and split. Nothing is trained."""
    from zoo.progress import duration, printable
    from zoo.report.terminal import print_table
    from zoo.runner.plan import check_resources, experiments
    from zoo.runner.recipe import read_grid
    from zoo.runner.start import tell_warnings

    planned = experiments(read_grid(recipe, overrides or ()))
    tell_warnings(planned)
    for one in planned:
        check_resources(one.combination)
    for corpus in {id(one.corpus): one.corpus for one in planned}.values():
        dataset, groups = corpus.dataset, len(set(corpus.groups))
        size = f"{len(dataset.clips):,} clips in {groups:,} groups, {duration(corpus.seconds.sum())} of audio"
        print(
            printable(f"{dataset.name}: {size}, {len(dataset.labels)} classes{', multi-label' * dataset.multi_label}")
        )
        if not any(clip.group for clip in dataset.clips) and not dataset.synthetic:
            print("No groups are given. If some files share a recording or speaker, the scores will leak unseen.")
        counts = dataset.targets.sum(axis=0)
        print_table(["Class", "Clips"], zip(dataset.labels, map(str, counts), strict=True), numbers=True)
        print()
    leaks = [f"{one.protocol.leak:.1%} of test clips leak" if one.protocol.leak else "no leak found" for one in planned]
    rows = [(one.combination.id, one.protocol.name, leak) for one, leak in zip(planned, leaks, strict=True)]
    print_table(["Combination", "Protocol", "Split"], rows)
