"""What gputop asks the kernel about its own processes."""

import ctypes
import signal
from functools import partial

PR_SET_PDEATHSIG = 1

end_with_parent = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
"""Called in a child, which then does not outlive a parent that is killed."""
