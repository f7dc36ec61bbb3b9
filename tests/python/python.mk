# The Python package's tests and benchmark; the Makefile includes it.

.PHONY: test-python bench-python

# Apart from build/python, since these bring a newer NumPy than Debian's other modules were built for.
PYTHON_COMPANIONS := numpy==2.4.6 pandas==3.1.2 polars==2.2.0 pyarrow==27.0.0 scikit-learn==1.9.1
WITH_COMPANIONS = SOUNDER_BUILD=$(CURDIR)/$(BUILD) PYTHONPATH=$(CURDIR)/python:$(CURDIR)/build/test-python $(PYTHON)

build/test-python:
	rm -rf $@.tmp
	$(PYTHON) -m pip install --quiet --target $@.tmp $(PYTHON_COMPANIONS)
	mv $@.tmp $@

test-python: all $(BUILD)/has-test-packages | build/test-python ## test the Python package with pandas, Polars and scikit-learn, which it installs
	$(WITH_COMPANIONS) -m pytest -q -n 2 -p no:cacheprovider tests/python $(PYTEST_FLAGS)

bench-python: all | build/test-python ## time Model.predict() on frames beside libsounder-score on lines
	$(WITH_COMPANIONS) tests/bench/python_scoring.py $(BENCH_FLAGS)
