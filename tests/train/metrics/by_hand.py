"""Metrics of every kind, and what torchmetrics gives for them in a plain loop."""

from copy import deepcopy

import torch
import torchmetrics as tm
from torchmetrics import classification as of_classes
from torchmetrics import clustering, image, nominal, regression, text, wrappers


class BatchMean(tm.Metric):
    """A mean of the batches' means, which depends on how rows are grouped."""

    def __init__(self):
        super().__init__()
        self.add_state("total", torch.zeros(()), "sum")

    def update(self, preds, target):
        self.total += (preds - target).abs().mean()

    def compute(self):
        return self.total / self.update_count


class Errors(tm.Metric):
    """States of every kind of reduction, and metrics inside it, one of them in a plain list."""

    def __init__(self):
        super().__init__()
        self.add_state("all", torch.zeros(0), "cat")
        self.add_state("worst", torch.zeros(()), "max")
        self.add_state("product", torch.ones(()), lambda values: values.prod(0))
        self.add_state("rows", torch.zeros(()), None)
        self.add_state("unit", torch.tensor(2.0), "mean")
        self.mean, self.listed = tm.MeanMetric(), [tm.SumMetric()]

    def update(self, preds, target):
        error = (preds - target).abs().flatten()
        self.all, self.worst = torch.cat([self.all, error]), self.worst.max(error.max())
        self.product *= (1 + error / 100).prod()
        self.rows += len(error)
        self.mean.update(error)
        self.listed[0].update(error)

    def compute(self):
        return {
            "median": self.all.median() * self.unit,
            "others": (self.worst, self.product.item(), int(self.rows.sum())),
            "inner": {"mean": self.mean.compute(), "sum": self.listed[0].compute().numpy()},
        }


class Undeclared(tm.Metric):
    def __init__(self):
        super().__init__()
        self.total = 0.0

    def update(self, preds, target):
        self.total += float(preds.sum())

    def compute(self):
        return self.total


def _amounts():
    return {
        "root": tm.MeanSquaredError() ** 0.5,
        "pearson": 1 - tm.PearsonCorrCoef(),
        "concordance": tm.ConcordanceCorrCoef(),
        "spearman": abs(tm.SpearmanCorrCoef()),
        "kendall": tm.KendallRankCorrCoef(t_test=True),
        "r2": tm.R2Score(adjusted=1),
        "explained": tm.ExplainedVariance(),
        "relative": tm.RelativeSquaredError(),
        "log_cosh": tm.LogCoshError(),
        "halved": wrappers.LambdaInputTransformer(tm.MeanAbsoluteError(), lambda preds: preds / 2),
        "batches": BatchMean(),
        "errors": Errors(),
        **{kind: regression.NormalizedRootMeanSquaredError(kind) for kind in ("mean", "range", "std", "l2")},
    }


def _columns():
    return {
        "each": wrappers.MultioutputWrapper(tm.R2Score(), 3),
        "pearson": tm.PearsonCorrCoef(3),
        "cosine": tm.CosineSimilarity("mean"),
        "spread": regression.NormalizedRootMeanSquaredError("std", 3),
    }


def _pictures():
    return {
        "psnr": image.PeakSignalNoiseRatio(4.0),
        "ssim": image.StructuralSimilarityIndexMeasure(kernel_size=3, sigma=0.4),
        "window": 1 * image.RootMeanSquaredErrorUsingSlidingWindow(4),
        "angle": image.SpectralAngleMapper(),
    }


def _binary():
    precision, recall = of_classes.BinaryPrecision(), of_classes.BinaryRecall()
    return {
        "f1": 2 * precision * recall / (precision + recall),
        "mixed": of_classes.BinaryAUROC() - of_classes.BinaryAccuracy(threshold=0.7),
        "at": of_classes.BinaryRecallAtFixedPrecision(0.7),
        "binned": of_classes.BinaryAveragePrecision(thresholds=5),
        "curve": of_classes.BinaryROC(thresholds=3),
        "calibration": of_classes.BinaryCalibrationError(),
        "extremes": wrappers.MinMaxMetric(of_classes.BinaryHingeLoss()),
    }


def _classes():
    return {
        "error": 1 - of_classes.MulticlassAccuracy(3),
        "top": of_classes.MulticlassAccuracy(3, top_k=2),
        "but_one": of_classes.MulticlassF1Score(3, ignore_index=1),
        "each": wrappers.ClasswiseWrapper(of_classes.MulticlassRecall(3, average=None), list("abc")),
        "matrix": of_classes.MulticlassConfusionMatrix(3),
        "area": of_classes.MulticlassAUROC(3),
        "precision": of_classes.MulticlassAveragePrecision(3, average=None),
        "calibration": of_classes.MulticlassCalibrationError(3),
        "cramer": nominal.CramersV(3),
    }


def _labels():
    return {
        "match": of_classes.MultilabelExactMatch(3),
        "f1": of_classes.MultilabelF1Score(3, average=None),
        "area": of_classes.MultilabelAUROC(3, average="micro"),
        "ranking": of_classes.MultilabelRankingLoss(3) + of_classes.MultilabelCoverageError(3),
        "any": of_classes.BinaryRecall(),
    }


def _positions():
    rows = {"multidim_average": "samplewise", "ignore_index": -100}
    return {
        "match": of_classes.MulticlassExactMatch(3, ignore_index=-100),
        "mixed": of_classes.MulticlassExactMatch(3, ignore_index=-100)
        + of_classes.MulticlassF1Score(3, ignore_index=-100),
        "rows": of_classes.MulticlassAccuracy(3, **rows),
        "matches": of_classes.MulticlassExactMatch(3, **rows),
        "area": of_classes.MulticlassAUROC(3, ignore_index=-100),
    }


def case(name):
    """The task, outputs and labels of 40 rows, the metrics, and what makes their input of the outputs."""
    draw = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(40, *shape, generator=draw)

    def amounts(metrics, *shape):
        y = 3 + normal(*shape)
        return "regression", y + normal(*shape), y, metrics, lambda output: output

    def answers(task, metrics, *shape):
        logits = normal(*shape)
        return task, logits, (logits + normal(*shape) > 0).long(), metrics, torch.sigmoid

    def classes(task, metrics, *shape, prepare=lambda logits: logits.softmax(1)):
        logits = normal(3, *shape)
        y = (logits + 0.5 * normal(3, *shape)).argmax(1)
        if shape:
            y[::3, -1] = -100
        return task, logits, y, metrics, prepare

    return {
        "amounts": lambda: amounts(_amounts()),
        "columns": lambda: amounts(_columns(), 3),
        "pictures": lambda: amounts(_pictures(), 3, 8, 8),
        "binary": lambda: answers("classification", _binary()),
        "labels": lambda: answers("multilabel", _labels(), 3),
        "label maps": lambda: answers("multilabel", {"f1": of_classes.MultilabelF1Score(3)}, 3, 4),
        "classes": lambda: classes("classification", _classes()),
        "clusters": lambda: classes(
            "classification", {"rand": clustering.RandScore()}, prepare=lambda logits: logits.argmax(1)
        ),
        "tokens": lambda: classes("classification", _positions(), 4),
        "pixels": lambda: classes("segmentation", _positions(), 2, 2),
        "perplexity": lambda: classes(
            "classification", {"perplexity": text.Perplexity(-100)}, 4, prepare=lambda logits: logits.mT
        ),
    }[name]()


CASES = ["amounts", "columns", "pictures", "binary", "labels", "label maps", "classes", "clusters"]
CASES += ["tokens", "pixels", "perplexity"]


def by_hand(metrics, batches, prepare=lambda output: output):
    figures = {}
    for name, metric in deepcopy(metrics).items():
        for output, y in batches:
            metric.update(prepare(output), y)
        figures |= _numbers(name, metric.compute())
    return figures


def _numbers(name, value):
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, tuple):
        parts = enumerate(value)
    elif torch.as_tensor(value).numel() > 1:
        parts = enumerate(value.flatten())
    else:
        return {name: float(value)}
    return {full: number for key, part in parts for full, number in _numbers(f"{name}_{key}", part).items()}
