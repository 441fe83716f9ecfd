"""The faults that can occur in any exercise, with their messages. No message has case data."""

from .serialization import MessageEnum


class Fault(MessageEnum):
    """A kind of incorrect behaviour of an answer."""

    BLANK = "This is not written yet. Replace each TODO in its cell, and run the cell again."
    LEFTOVER_RAISE = "The stub's `raise NotImplementedError` is still there. Delete that line."
    ERROR = "Your code stopped with an error."
    TOO_SLOW = "Your code ran on with no result, so it was stopped. What ends this loop?"
    NO_YIELD = "Your solver never yields, so it runs on for ever. Hand over x after each step."
    RETURNS = "Your solver returns. It should yield x after each step, and leave stopping to run."
    YIELDS = "This function should return its result, not yield it."
    NO_RESULT = "Your code gave None. Does every path hand back a value?"
    STOPS_EARLY = "Your solver stops too soon. Is the yield inside the loop, and what ends it?"
    WRONG_SHAPE = "What your code gives is not of the right shape. Check the shape of each term."
    NOT_FINITE = "Your code gave NaN or infinity. What could be 0/0 or overflow here?"
    CHANGES_ARGUMENT = "Your code changes {} in place, and its caller still needs it."
    YIELDS_X0 = "Your first iterate is x0 itself. Yield after a step: run records the start."
    YIELDS_TWICE = "Each of your iterates comes twice. How many yields does one step reach?"
    NEVER_MOVES = "x never leaves x0. Does your step change the x you yield, or a local name?"
    NOTEBOOK_GLOBALS = "Your code reads the notebook's variables. Use only its own arguments."
    OWN_INDICES = "Your solver picks its own indices. Use those that it is given, in order."
    KEEPS_STATE = "Two runs from the same start differ. What does one run leave for the next?"
    RACE = "A prange runs its rounds in any order. Does one of yours need an earlier one's result?"
    COMPILED_DIFFERS = (
        "Your code is right as plain Python, but not with @njit. There a whole number can "
        "overflow, its negative power is 0, and a global keeps its first value."
    )


class Cause(MessageEnum):
    """The likely cause of an exception."""

    UNKNOWN_ERROR = ""
    CHANGES_DATA = "The problem is read-only, as later steps still need it. Work on a copy."
    FORMS_HESSIAN = "This method is meant to be Hessian-free. What can stand in for problem.hess?"
    FIXED_SIZE = "Your code has a size written into it. Take n and d from the arguments."
    HELPER_ARGUMENTS = "A helper of the kit cannot take these arguments. Check their order too."
    VALUE_FOR_FUNCTION = "The line search tries f at new points, so it needs the function itself."
    UNDEFINED_NAME = (
        "Nothing has that name here. Check its spelling. A helper does not see the variables of "
        "the function that calls it."
    )
    UNSET_VARIABLE = "That variable is read before it has been given a value."
    CARET_FOR_POWER = "In Python, ^ is not a power. Which operator is?"
    EQUALS_NONE = "== compares an array entry by entry. Which operator asks whether it is None?"
    ARRAY_IN_TEST = "This test compares whole arrays. Which side should be a single number?"
    DATA_ATTRIBUTE = "data holds A, b and lam. Sizes come from data.A.shape."
    WHOLE_GRADIENT = "F has a part with no gradient. Whose gradient does the method take?"
    NO_ATTRIBUTE = (
        "It has nothing of that name. Check the spelling, and what stands before the dot."
    )
    FLOAT_INDEX = "An index or a count must be a whole number. Note that / always gives a float."
    OUT_OF_RANGE = "An index is out of range. Which axis has n entries, and which has d?"
    NO_SUCH_ITEM = "There is no such item. Could the list be shorter, or empty?"
    SIZE_ONE_ARRAY = (
        "An array with one entry is used as a number. Older NumPy versions allow this, and this "
        "one does not. Take the entry out with .item()."
    )
    SHAPES_DIFFER = "The shapes do not fit. Write down the shape of each term, in n and d."
    UNPACKING = "The names on the left do not match the values on the right, one for one."
    NONE_VALUE = "Something here is None. A function that works in place returns nothing."
    WRONG_CALL = "This call does not match the function's `def` line. Compare their arguments."
    NOT_AN_ITERATOR = "Loop over epochs and samples with `for`, or call iter() before next()."
    NOT_CALLABLE = "This calls something that is not a function. Is a * missing, or is ( for [?"
    BAD_MATRIX = "The matrix is not square, or is singular. Check how it is built."
    DIVISION_BY_ZERO = "Something is divided by zero. Which count or length can be 0 here?"
    OBJECT_IN_KERNEL = (
        "Compiled code takes only numbers, arrays and problem.data, and calls only functions "
        "that have @njit too. It cannot use the problem itself."
    )
    TWO_TYPES = (
        "In compiled code a variable keeps one type. Here it is given two, such as a number "
        "and then an array."
    )
    FORMAT_IN_KERNEL = "Compiled code cannot format numbers. Give print the values themselves."
    AXIS_IN_KERNEL = (
        "This works in Python, but in compiled code most NumPy functions take no axis. Write a "
        "loop, or remove @njit."
    )
    CANNOT_COMPILE = (
        "This works in Python, but numba cannot compile it. Keep to loops, arithmetic and "
        "plain NumPy calls on float arrays, or remove @njit."
    )


class MutationKind(MessageEnum):
    """A kind of mutation that repairs an answer. {} stands for a snippet of the student's code.

    The search tries the members in order: the likeliest first, and deletions before the mutations
    that can imitate them by making a term 0.
    """

    EXTRA_TERM = "Does all of {} belong there?"
    EXTRA_LINE = "What does that line do to your result?"
    WRONG_SIGN = "Look at the signs in {}."
    REBOUND_ARRAY = "Does {} change the array that its caller holds, or make a new one?"
    SHARED_ARRAY = "Look at {}. Which other name holds the very same array?"
    WRONG_TEST = "Look at the test {}."
    WRONG_VARIABLE = "Is {} the one that you mean there?"
    WRONG_OPERATOR = "Look at the operator in {}."
    WRONG_CONSTANT = "Look at the number {}."
    WRONG_FUNCTION = "Is {} the function that you need?"
    WRONG_ORDER = "Look at the order in {}."
    REVERSED = "From which end should {} be read?"
    ACCUMULATES = "Should {} keep what it held before?"
    MISPLACED_LINE = "Is that line in the right place, and inside the right loop?"
    OFF_BY_ONE = "Count carefully at {}."
    WRONG_SCALE = "Look at the size of {}."
    MISSING_TERM = "Is a term missing from {}?"
