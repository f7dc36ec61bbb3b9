# The Python package's wheel, and its tests; the Makefile includes it.

WHEELS := build/wheels
WHEEL_ENVIRONMENT := build/wheel-environment
WHEEL_TOOLS := build/wheel-tools
RUN_PYTEST := -m pytest -q -rs -n 2 -p no:cacheprovider $(PYTEST_FLAGS)

.PHONY: wheel test-wheel test-pytorch

$(WHEEL_TOOLS)/bin/auditwheel:
	@.ci/packages install wheel
	$(PYTHON) -m venv $(WHEEL_TOOLS)
	$(WHEEL_TOOLS)/bin/pip install --quiet auditwheel==6.8.2 patchelf==0.19.3.0

# auditwheel copies in the libraries that are linked, and gives the oldest platform tag that is true.
wheel: export PATH := $(CURDIR)/$(WHEEL_TOOLS)/bin:$(PATH)
wheel: all $(WHEEL_TOOLS)/bin/auditwheel ## pack the Python package, with the programs and their libraries, into build/wheels
	@rm -rf $(WHEELS)
	PORTABLE_WHEEL=1 CC='$(CC)' NVCC= pip wheel --quiet --no-deps --wheel-dir $(WHEELS)/plain .
	auditwheel repair --wheel-dir $(WHEELS) $(WHEELS)/plain/*.whl 2> $(WHEELS)/plain/log || \
		{ cat $(WHEELS)/plain/log >&2; false; }
	@rm -r $(WHEELS)/plain && ls $(WHEELS)/*.whl

test-pytorch: all ## test sounder.torch and its example against PyTorch, which it installs
	@.ci/packages install oracle
	PYTHONPATH=$(CURDIR)/python $(PYTHON) $(RUN_PYTEST) tests/pytorch

# The environment sees Debian's pytest and PyTorch. tests/packaging makes others, which see nothing.
test-wheel: wheel | build/test-python ## install the wheel, run the Python tests against it, and try the other ways to install
	@.ci/packages install test oracle wheel
	$(PYTHON) -m venv --clear --system-site-packages --without-pip $(WHEEL_ENVIRONMENT)
	$(WHEEL_ENVIRONMENT)/bin/python -m pip install --quiet --no-index $(WHEELS)/*.whl
	PYTHONPATH=$(CURDIR)/build/test-python $(WHEEL_ENVIRONMENT)/bin/python $(RUN_PYTEST) tests/python
	$(WHEEL_ENVIRONMENT)/bin/python $(RUN_PYTEST) tests/pytorch
	PYTHONPATH=$(CURDIR)/build/test-python $(PYTHON) $(RUN_PYTEST) tests/packaging
