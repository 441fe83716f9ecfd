"""Linux confinement: Landlock for files, seccomp for system calls, and resource limits."""

import errno
import os
import resource
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy
import psutil
import pyseccomp as seccomp
from py_landlock import AccessFs, Landlock, get_abi_version

import labsolvers

PROJECT_PACKAGES = ("labsolvers", "autograder")
# Contains the solutions. It is the checkout, or site-packages if the project is installed.
PROJECT_ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PATHS = (
    "/lib /lib64 /usr/lib /usr/lib64 /etc/ld.so.cache /usr/share/fonts /usr/share/zoneinfo "
    "/dev/urandom /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu"
)
# Deliberately absent: sockets, new processes, signals, links, and changes to a file's mode, owner
# or times, which Landlock does not restrict. No allowed call lets root use its capabilities.
ALLOWED_SYSCALLS = """
    read readv pread64 write writev pwrite64 lseek close dup dup2 dup3 pipe pipe2 fsync fdatasync
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents64 getcwd chdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate
    mmap munmap mremap mprotect madvise brk futex rseq set_robust_list membarrier
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall alarm setitimer getitimer
    poll ppoll select pselect6 pause nanosleep clock_nanosleep sched_yield sched_getaffinity
    clock_gettime clock_getres gettimeofday time times getrusage getrandom uname sysinfo getcpu
    getpid getppid gettid getuid geteuid getgid getegid getrlimit umask exit exit_group
"""
CLONE_THREAD = 0x10000
F_SETLKW = 7
F_DUPFD_CLOEXEC = 1030
MAX_FILE_BYTES = 32 * 2**20


class Confinement:
    """Rules that the fork server builds once and each worker applies.

    If a `uid` to switch to is given, file permissions replace Landlock on a kernel without it.
    """

    def __init__(
        self, public_cases_directory: Path, private_directory: Path, uid: int | None = None
    ) -> None:
        self.syscall_filter = build_syscall_filter()
        self.uid = uid
        self.file_rules: Landlock | None = None
        try:
            get_abi_version()
        except Exception:  # this kernel has no Landlock
            if uid is None:
                raise
        else:
            self.file_rules = build_file_rules(public_cases_directory, private_directory)

    def apply(self, working_directory: Path, memory_bytes: int) -> None:
        """Irreversibly confine this process, which must be single-threaded."""
        address_space_bytes = psutil.Process().memory_info().vms + memory_bytes
        if self.file_rules:
            self.file_rules.allow_read_write(working_directory).allow_read("/proc/self").apply()
        if self.uid:
            os.setgroups([])
            os.setgid(self.uid)
            os.setuid(self.uid)
        for resource_id, limit in {
            resource.RLIMIT_AS: address_space_bytes,
            resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
            resource.RLIMIT_NOFILE: 256,
            resource.RLIMIT_CORE: 0,
        }.items():
            hard_limit = resource.getrlimit(resource_id)[1]
            limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
            resource.setrlimit(resource_id, (limit, limit))
        self.syscall_filter.load()


def build_file_rules(public_cases_directory: Path, private_directory: Path) -> Landlock:
    """Return rules that allow reading the public cases and libraries, but not the solutions."""
    rules = Landlock(strict=False)
    rules.add_path_rule("/dev/null", access=AccessFs.READ_FILE | AccessFs.WRITE_FILE)
    rules.allow_read(public_cases_directory)
    library_directory = Path(labsolvers.__file__).resolve().parent
    rules.add_path_rule(library_directory, access=AccessFs.READ_DIR)
    rules.add_path_rule(
        *exclude_paths([library_directory], {library_directory / "solvers"}),
        access=AccessFs.READ_FILE,
    )
    roots = get_library_roots()
    # Importing requires listing directories, and file names reveal no solution.
    rules.add_path_rule(*filter(Path.is_dir, roots), access=AccessFs.READ_DIR)
    checkout = {PROJECT_ROOT} - roots  # empty if the project is installed
    denied_paths = {private_directory, *checkout, *find_installed_copies(roots)}
    rules.add_path_rule(*exclude_paths(roots, denied_paths), access=AccessFs.READ_FILE)
    return rules


def get_library_roots() -> set[Path]:
    """Return the system and library paths. sys.path is unsafe: it may list a home directory."""
    paths: list[str | Path] = [
        *SYSTEM_PATHS.split(),
        *site.getsitepackages(),
        sysconfig.get_path("stdlib"),
        Path(sys.base_prefix, "lib"),
        Path(numpy.__file__).parents[1],
    ]
    return {Path(path).resolve() for path in paths if Path(path).exists()}


def find_installed_copies(roots: Iterable[Path]) -> Iterator[Path]:
    """Yield the directories of `PROJECT_PACKAGES` that are installed under `roots`."""
    for root in roots:
        for prefix in ("", "*-packages/", "python*/*-packages/"):
            for package in PROJECT_PACKAGES:
                yield from map(Path.resolve, root.glob(prefix + package))


def exclude_paths(paths: Iterable[Path], denied_paths: set[Path]) -> Iterator[Path]:
    """Yield paths that cover `paths` except `denied_paths`, since Landlock has no deny rule."""
    for path in set(map(Path.resolve, paths)) - denied_paths:
        if any(path in denied_path.parents for denied_path in denied_paths):
            entries = (entry for entry in path.iterdir() if entry.resolve() not in entry.parents)
            yield from exclude_paths(entries, denied_paths)
        elif os.access(path, os.R_OK):
            yield path


def build_syscall_filter() -> seccomp.SyscallFilter:
    syscall_filter = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in ALLOWED_SYSCALLS.split():
        syscall_filter.add_rule(seccomp.ALLOW, name)
    conditions: list[tuple[str, *tuple[int, ...]]] = [
        ("clone", 0, seccomp.MASKED_EQ, CLONE_THREAD, CLONE_THREAD),
        ("prlimit64", 2, seccomp.EQ, 0),  # read a limit, never set one
        ("fcntl", 1, seccomp.LE, F_SETLKW),  # the next command, F_SETOWN, can send signals
        ("fcntl", 1, seccomp.EQ, F_DUPFD_CLOEXEC),
        # Before Linux 6.2, Landlock lets O_RDONLY | O_TRUNC truncate any readable file.
        ("openat", 2, seccomp.MASKED_EQ, os.O_TRUNC, 0),
        ("openat", 2, seccomp.MASKED_EQ, os.O_ACCMODE, os.O_WRONLY),
        ("openat", 2, seccomp.MASKED_EQ, os.O_ACCMODE, os.O_RDWR),
    ]
    for name, *condition in conditions:
        syscall_filter.add_rule(seccomp.ALLOW, name, seccomp.Arg(*condition))
    # These error codes make the C library and Python fall back to allowed calls.
    syscall_filter.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    syscall_filter.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl")
    return syscall_filter
