"""Edit datasets with lazy functions, each of which returns a new `Dataset`.

No edit changes its argument or writes a file. Edits compose in any order, and the result can be
written, viewed, pickled or given to a loader.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
