"""Finds written answers that are similar to the model answer or to another team's answer.

Correct code is always similar, so only prose is compared. The result does not affect any score.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from autograder.common.names import split_words
from autograder.gradebook.scores import StudentScore
from autograder.notebook.questions import Question
from autograder.reports.teams import get_team_key

type Ngram = tuple[str, ...]

NGRAM_LENGTH = 3  # words
MIN_NGRAMS = 10  # shorter answers match by chance
SIMILARITY_THRESHOLD = 0.55  # the fraction of n-grams that two answers share


@dataclass
class SimilarAnswers:
    """A group of similar answers, with two texts to display side by side."""

    question: Question
    rows: list[StudentScore]
    compared_row: StudentScore | None  # displayed beside `rows[0]`; None for the model answer
    texts: tuple[str, str]


def find_similar_answers(
    question: Question, rows: Sequence[StudentScore], model_answer: str, statement: str
) -> Iterator[SimilarAnswers]:
    """Yield the answers in `rows` that resemble `model_answer`, then clusters that span teams.

    The n-grams of `statement` are ignored, because any answer may quote the question.
    """
    texts = {row.student: row.question_scores[question.cell].answer.prose for row in rows}
    statement_ngrams = extract_ngrams(statement)
    ngrams = {student: extract_ngrams(text) - statement_ngrams for student, text in texts.items()}
    model_ngrams = extract_ngrams(model_answer) - statement_ngrams
    remaining_rows = []
    for row in rows:
        row_ngrams = ngrams[row.student]
        threshold = SIMILARITY_THRESHOLD * min(len(row_ngrams), len(model_ngrams))
        if len(row_ngrams & model_ngrams) >= max(threshold, MIN_NGRAMS):
            yield SimilarAnswers(question, [row], None, (texts[row.student], model_answer))
        elif len(row_ngrams) >= MIN_NGRAMS:
            remaining_rows.append(row)

    labels = compute_cluster_labels([ngrams[row.student] for row in remaining_rows])
    clusters = defaultdict(list)
    for row, label in zip(remaining_rows, labels, strict=True):
        clusters[label].append(row)
    for first, *others in clusters.values():
        if non_partners := [row for row in others if get_team_key(row) != get_team_key(first)]:
            first_ngrams = ngrams[first.student]
            closest = max(non_partners, key=lambda row: len(ngrams[row.student] & first_ngrams))
            text_pair = texts[first.student], texts[closest.student]
            yield SimilarAnswers(question, [first, *others], closest, text_pair)


def extract_ngrams(text: str) -> set[Ngram]:
    words = split_words(text)
    return set(zip(*(words[start:] for start in range(NGRAM_LENGTH)), strict=False))


def compute_cluster_labels(answers: list[set[Ngram]]) -> list[int]:
    """Return each answer's connected component, linking pairs by their Dice coefficient."""
    if not answers:
        return []
    columns: dict[Ngram, int] = {}
    indices = [columns.setdefault(ngram, len(columns)) for answer in answers for ngram in answer]
    sizes = np.array([len(answer) for answer in answers])
    incidence = sparse.csr_array((np.ones(len(indices), np.int32), indices, [0, *sizes.cumsum()]))
    graph = (incidence @ incidence.T).tocoo()  # the number of n-grams that each pair shares
    graph.data = 2 * graph.data >= SIMILARITY_THRESHOLD * (sizes[graph.row] + sizes[graph.col])
    graph.eliminate_zeros()
    return connected_components(graph, directed=False)[1].tolist()
