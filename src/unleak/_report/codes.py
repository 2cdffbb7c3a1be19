"""Every finding code, with its one-line meaning. A released code is never removed or renamed."""

CODES = {
    # Leaks through the autograd graph
    "carried-graph": "A value links each step's autograd graph to the last one's",
    "stored-graph": "Results are stored together with their autograd graphs",
    "hook-cycle": "A gradient hook refers to the tensor it is registered on",
    "graph-cycle": "An autograd graph refers to itself, so it outlives its step",
    # Leaks through Python references
    "growing-container": "Tensors or arrays pile up in a container",
    "pinned-storage": "A small view or scalar keeps a large storage alive",
    "growing-tensor": "One tensor keeps getting longer",
    "repeated-hook": "A hook is registered again and again",
    "cycled-loader": "itertools.cycle keeps every batch it has yielded",
    "kept-exception": "A stored exception keeps its frames and their tensors",
    "unbounded-cache": "A cache with no size limit keeps its arguments and results",
    "uncollected-cycle": "Tensors wait in a reference cycle for the garbage collector",
    "unreachable-memory": "Tensors stay alive although no variable reaches them",
    # Growth outside tensors
    "python-objects": "Plain Python objects pile up",
    "open-figures": "Figures are opened and never closed",
    "shared-memory-batches": "Batches from loader workers are kept in shared memory",
    "autocast-cache": "One autocast block caches a cast for every step",
    "convolution-cache": "The CPU convolution backend caches kernels for every new shape",
    "running-profiler": "A profiler is left running",
    "endless-recompilation": "torch.compile compiles again and again",
    "heap-fragmentation": "Freed memory is trapped between small live blocks",
    "copy-on-write": "Loader workers copy the pages of the Python objects they read",
    "unexplained-growth": "Memory grows, and nothing that unleak can see explains it",
    # Growth that is not a leak
    "collected-results": "Plain results are collected, too few to matter yet",
    "filling-buffer": "A buffer with a stated bound is still filling",
    "rises-and-falls": "Memory rises and then falls again",
    # Peaks
    "long-loop": "One loop saves activations on each of its many turns",
    "dominant-line": "One line makes most of the peak",
    "unused-graph": "An autograd graph is built and never backpropagated",
    "many-graphs": "Many graphs are alive at once before one backward pass",
    "large-temporary": "A temporary is far larger than its inputs and its result",
    # Silent training faults
    "slice-write-chain": "Slice writes make backward copy the whole output again and again",
    "untrained-parameter": "A parameter that should learn never gets a gradient",
    # What ended the run
    "inplace-modification": "A tensor that backward needs was modified in place",
    "second-backward": "Backward ran through a graph that was already freed",
    "out-of-memory": "An allocation failed",
    "memory-limit": "The program reached the limit set with --limit",
    "killed": "The program was killed with SIGKILL",
    # Accelerators
    "device-fragmentation": "The device allocator holds much more than tensors use",
    "untracked-device-memory": "Device memory is allocated that no tensor explains",
    "rnn-weight-copy": "cuDNN copies an RNN's weights on every call",
    "surviving-blocks": "Blocks in a CUDA snapshot survive from step to step",
    # Found in the source only
    "needless-retain-graph": "retain_graph=True is passed on every step",
    "unused-argument": "A constructor argument is unused while another fills its attribute",
    "legacy-api": "Code written for PyTorch 0.x means something else today",
}
