"""`optlab mark` and `optlab mark --share`."""

import getpass
import threading
import webbrowser
from collections.abc import Callable

from autograder.common.formatting import format_count, quote_shell_argument
from autograder.course import Course
from autograder.lab_context import open_lab
from autograder.marking.offline_pages import write_offline_pages
from autograder.marking.server import MarkingServer
from autograder.marking.service import MarkingService


def serve_marking_page(
    course: Course,
    lab: str,
    port: int | None,
    open_browser: bool,
    log_message: Callable[[str], None],
) -> None:
    """Serve the page of `lab` on `port` until Ctrl-C, and then write the lab's results."""
    with (
        open_lab(course, lab, lock=False) as context,
        MarkingServer(MarkingService(context, getpass.getuser()), port) as server,
    ):
        log_message(f"Mark {lab} at\n  {server.url}\nEach change is saved. Stop with Ctrl-C.")
        if open_browser:  # in a thread, because some browsers block until they are closed
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()  # Werkzeug returns on KeyboardInterrupt
    with open_lab(course, lab) as context:
        log_message(f"\n{context.publish_results().summary}")


def split_marking(course: Course, lab: str, marker_count: int, by_question: bool) -> str:
    """Write offline pages for `marker_count` markers, and return instructions for using them."""
    with open_lab(course, lab, lock=False) as context:
        pages = write_offline_pages(MarkingService(context, ""), marker_count, by_question)
    return "\n".join(
        [
            "Send one page to each marker. They contain model answers and students' work.",
            *(f"  {path} ({format_count(size, 'answer')})" for path, size in pages.items()),
            "Each marker sends back the CSV file that the page downloads. Import those files with",
            f"  optlab mark {lab} --import FILE --course {quote_shell_argument(course.root)}",
        ]
    )
