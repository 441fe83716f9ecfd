"""`optlab totals`: writes one row per person with their score in every lab.

A person may have a different student id in each lab. Ids are joined by email address or stable LMS
id, and otherwise by name, unless there is evidence of a namesake.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, pairwise, product

from scipy.cluster.hierarchy import DisjointSet

from autograder.common.files import write_atomically
from autograder.common.formatting import (
    format_count,
    format_number,
    format_truncated_list,
    quote_shell_argument,
)
from autograder.common.names import NameIndex
from autograder.common.spreadsheet import escape_formula, to_csv
from autograder.course import Course, CourseError
from autograder.gradebook.scores import ScoreTable, StudentScore
from autograder.gradebook.submissions import Member
from autograder.lab_context import open_lab
from autograder.lms.registry import ADAPTERS


@dataclass(eq=False)
class Participation:
    """One person's membership of one submission."""

    lab: str
    row: StudentScore
    member: Member

    @property
    def is_group(self) -> bool:
        return self.row.submission.is_group

    @property
    def label(self) -> str:
        return self.member.name if self.is_group else self.row.student

    @property
    def stable_ids(self) -> dict[str, str]:
        """The ids that identify the person in every lab, by "email" or by LMS name."""
        submission = self.row.submission
        ids = {"email": self.member.email.casefold()}
        adapter = ADAPTERS.get(submission.lms_name)
        if adapter and adapter.has_stable_user_ids and not submission.has_anonymous_id:
            ids[adapter.name] = self.member.lms_id if self.is_group else submission.lms_id
        return {id_type: value for id_type, value in ids.items() if value}


type Person = list[Participation]


def write_totals(course: Course) -> str:
    """Write results/totals.csv, and return a summary for the instructor."""
    participations, caveats = [], []
    for lab in course.labs:
        with open_lab(course, lab, lock=False) as context:
            table = context.read_score_table()
        caveats += _list_caveats(course, table)
        for row in table.rows:
            members = row.submission.members or [Member(row.submission.name, "", False)]
            participations += [Participation(lab, row, member) for member in members]
    if not participations:
        raise CourseError("No submission has been graded yet. Run optlab grade first.")
    people, ambiguous_sets = _group_by_person(participations)

    csv_rows = [["student", *course.labs, "total"]]
    for person in sorted(people, key=lambda person: _get_label(person).casefold()):
        scores = [_get_lab_score(person, lab) for lab in course.labs]
        total = sum(filter(None, scores))
        csv_rows.append([escape_formula(_get_label(person)), *map(format_number, [*scores, total])])
    path = course.root / "results" / "totals.csv"
    write_atomically(path, to_csv(csv_rows))

    lines = [f"Totals for {format_count(len(people), 'student')}: {path}", *caveats]
    if ambiguous_sets:
        lines.append("These may be namesakes, so their rows are apart. Which are one person?")
        lines += [
            f"  {format_truncated_list(list(map(_get_label, namesakes)), 10)}"
            for namesakes in ambiguous_sets
        ]
        lines.append(
            "Export each lab's mark sheet, whose email addresses settle it, or say so with\n"
            f"  optlab student merge ID OTHER --course {quote_shell_argument(course.root)}"
        )
    return "\n".join(lines)


def _list_caveats(course: Course, table: ScoreTable) -> list[str]:
    """Return a line for each reason why the scores in `table` may still change."""
    lab, lines = table.lab, []
    if table.rows and not any(course.get_results_directory(lab).glob("*-filled.csv")):
        lines.append(
            f"{lab} is not final: it has not been exported, and its sheet may add late "
            "penalties, extensions or group members."
        )
    students_by_template = defaultdict(list)
    for row in table.rows:
        if row.pending_scores:
            students_by_template["has only the marks so far for {}."].append(row.student)
        if row.rejection_reason:
            students_by_template["is empty for {}, whose work was not graded."].append(row.student)
        elif row.submission.needs_download:
            template = "is not final for {}, who submitted again after the download."
            students_by_template[template].append(row.student)
        elif table.deadline.due and row.submitted_at is None:
            template = "has no late penalty for {}, whose submission time is unknown."
            students_by_template[template].append(row.student)
    return lines + [
        f"{lab} {template.format(format_truncated_list(students))}"
        for template, students in students_by_template.items()
    ]


def _get_label(person: Person) -> str:
    """Return the first individual student id of `person`, or their name if they have none."""
    return min(person, key=lambda participation: participation.is_group).label


def _get_lab_score(person: Person, lab: str) -> float | None:
    rows = [p.row for p in person if p.lab == lab and not p.row.rejection_reason]
    if len(rows) > 1:
        raise CourseError(
            f"{' and '.join(row.student for row in rows)} are one person, with one submission "
            f"each for {lab}. Choose with `optlab student merge` or `optlab student remove`."
        )
    return rows[0].score if rows else None


def _group_by_person(
    participations: list[Participation],
) -> tuple[list[Person], list[list[Person]]]:
    """Return all people, and the sets of namesakes in which some may be the same person."""
    identified = _group_by_id(participations)
    name_index = NameIndex[int]()
    for index, person in enumerate(identified):
        name_index.add(index, *(participation.member.name for participation in person))

    people, ambiguous_sets = [], []
    for namesakes in _find_components(identified, name_index.list_namesake_sets()):
        combined = [participation for person in namesakes for participation in person]
        compatible = [_can_be_same_person(*pair) for pair in combinations(namesakes, 2)]
        if all(compatible) and not any(p.member.has_namesake for p in combined):
            people.append(combined)
            continue
        people += namesakes
        has_group_and_individual = len({p.is_group for p in combined}) > 1
        if any(compatible) or has_group_and_individual:
            ambiguous_sets.append(namesakes)
    return people, ambiguous_sets


def _group_by_id(participations: list[Participation]) -> list[Person]:
    """Return `participations` joined by stable ids, and by student id unless it is a group's."""
    indices_by_id = defaultdict(set)
    for index, participation in enumerate(participations):
        for typed_id in participation.stable_ids.items():
            indices_by_id[typed_id].add(index)
        if not participation.is_group:
            indices_by_id["student", participation.row.student].add(index)
    return _find_components(participations, indices_by_id.values())


def _find_components[T](items: list[T], linked_indices: Iterable[set[int]]) -> list[list[T]]:
    """Return the connected components of `items`, in their original order."""
    disjoint_set = DisjointSet(range(len(items)))
    for indices in linked_indices:
        for first, second in pairwise(indices):
            disjoint_set.merge(first, second)
    components = defaultdict(list)
    for index, item in enumerate(items):
        components[disjoint_set[index]].append(item)
    return list(components.values())


def _can_be_same_person(first: Person, second: Person) -> bool:
    """Return whether the two have no lab in common and no conflicting stable id."""
    for a, b in product(first, second):
        id_types = a.stable_ids.keys() & b.stable_ids.keys()
        if a.lab == b.lab or any(a.stable_ids[key] != b.stable_ids[key] for key in id_types):
            return False
    return True
