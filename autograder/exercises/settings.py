"""The `c.Check` settings of nbgrader_config.py, which `optlab release` stores with the cases."""

from traitlets import Bool, Float, TraitError, Unicode
from traitlets.config import Config, Configurable

from autograder.course import CourseError
from labsolvers.checking.policy import Policy


class Check(Configurable):
    """The credit policy. The class name is the section name in nbgrader_config.py."""

    partial_credit = Bool(True, help="False for all or nothing.", config=True)
    cost_share = Float(Policy.cost_share, config=True)
    safeguard_share = Float(Policy.safeguard_share, config=True)
    slip_share = Float(Policy.slip_share, config=True)
    book_url = Unicode(Policy.book_url, help="Where students can read the book.", config=True)


def read_policy(config: Config) -> Policy:
    """Return the policy that `config.Check` defines, or raise `CourseError` if it is invalid."""
    setting_names = Check.class_trait_names(config=True)
    if unknown_names := sorted(config.Check.keys() - set(setting_names)):
        raise CourseError(
            f"nbgrader_config.py sets c.Check.{unknown_names[0]}, but the settings of the check "
            f"are {', '.join(setting_names)}."
        )
    try:
        settings = Check(config=config)
    except TraitError as error:
        raise CourseError(f"nbgrader_config.py has an invalid setting. {error}") from None
    shares = {name: getattr(settings, name) for name in setting_names if name.endswith("_share")}
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise CourseError(f"c.Check.{name} must be a number from 0 to 1, got {share:g}.")
    if settings.book_url and not settings.book_url.startswith(("http://", "https://")):
        raise CourseError(
            f"c.Check.book_url must begin with https:// or http://, got {settings.book_url!r}."
        )
    if not settings.partial_credit:
        shares = dict.fromkeys(shares, 0.0)
    return Policy(**shares, book_url=settings.book_url)
