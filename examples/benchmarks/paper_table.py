"""Table 1 of Gould and Zhang: votes, the CRF and the boosted CRF, on the paper's features.

Each data set is matched once, with the larger k. The rows for k = 10 use the ten best of those
matches, and Stanford's semantic and geometric labels share the one graph.
"""

from common import clock, load, parse, row, scores

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer

ROWS = {
    "votes": {"unary": "votes", "pairwise_weight": 0},
    "CRF": {"unary": "linear"},
    "boosted CRF": {"unary": "boosted"},
}
GRAPHS = {
    "msrc": {"n_neighbors": 20, "scale": 0.5},
    "stanford": {"n_neighbors": 20, "scale": 0.5},
    "siftflow": {"n_neighbors": 10, "scale": 0.5, "min_size": 128},
}


def main():
    data, names = parse(__doc__, GRAPHS)
    row("Data", "k", "Row", "Pixel / class / IoU", "CPU s after matching")
    for name in names:
        X, y, X_test, y_test = load(data, name)
        label_sets = {name: (y, y_test)}
        if name == "stanford":
            label_sets["stanford, geometric"] = load(data, name, labels="surfaces")[1::2]
        graph = PatchMatchGraphTransformer(features="lab_edge_row", stride=2, **GRAPHS[name])
        with clock() as matching:
            fields, test_fields = graph.fit_transform(X), graph.transform(X_test)
        row(name, graph.n_neighbors, "matching", "", f"{matching.cpu:.0f}")
        for title, (labels, test_labels) in label_sets.items():
            for k in sorted({10, graph.n_neighbors}):
                for method, settings in ROWS.items():
                    with clock() as labelling:
                        model = LabelTransferClassifier(k, **settings).fit(fields, labels)
                        predicted = model.predict(test_fields)
                    row(title, k, method, scores(test_labels, predicted), f"{labelling.cpu:.0f}")


if __name__ == "__main__":
    main()
