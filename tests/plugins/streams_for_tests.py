"""Python streams whose labels come late, or not at all."""

import oracle


def rows_of(node):
    """Sites have 20, 17 and 14 rows."""
    return oracle.table(20 - 3 * node, seed=node)


def lacks_label(node, number):
    return (number + node) % 4 == 1


def stream(node, start=0, gaps=False, shift=0):
    """With a `shift`, it goes on elsewhere than it is asked to, as a live source would."""
    features, labels = rows_of(node)
    for number in range(start + shift * bool(start), len(labels)):
        yield features[number] / [3, 6, 100], None if gaps and lacks_label(node, number) else labels[number]
