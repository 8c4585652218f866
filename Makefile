PYTHON ?= python3
KAFKA_PORT ?= 9092
STUBS ?= protos
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test benchmarks lint stubs kafka lock

demo: .venv/.runtime .venv/.kernels ## Run the service on a generated shop
	.venv/bin/anytimerec demo

test: .venv/.development .venv/.kernels ## Run every test; those that need a missing program skip and say so
	.venv/bin/pytest --numprocesses 2 --dist loadfile

benchmarks: .venv/.development .venv/.kernels ## Print the tables of docs/benchmarks.md
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --group peers
	.venv/bin/python -m benchmarks $(TOPICS)

lint: .venv/.development ## Check style, types, imports and protos; needs buf
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	buf lint protos
	rm -rf .cache/stubs && mkdir -p .cache/stubs && $(MAKE) stubs STUBS=.cache/stubs
	for stub in .cache/stubs/anytimerec/v1/*; do cmp $$stub protos/$${stub#.cache/stubs/} || exit 1; done

stubs: .venv/.development ## Regenerate the committed stubs from the .proto files
	.venv/bin/python -m grpc_tools.protoc -I protos protos/anytimerec/v1/*.proto \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS)

kafka: ## Run a throwaway Apache Kafka on loopback; needs Java and Maven
	$(PYTHON) deploy/kafka/launch.py --port $(KAFKA_PORT)

lock: ## Pin the newest versions that pyproject.toml allows; needs uv
	uv pip compile pyproject.toml --all-extras --group test --group lint --universal --python-version 3.11 \
		--no-annotate --no-header --quiet --output-file constraints.txt

.venv/.runtime: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet 'pip>=25.1'
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

# Numba does not notice when a kernel changes that another file's kernel calls, so any change drops its whole cache.
.venv/.kernels: .venv/.runtime $(shell grep -rl --include='*.py' -e anytimerec.jit -e numba core)
	find core -name '*.nb[ic]' -delete
	@echo "Compiling the kernels, which takes a minute or so the first time."
	.venv/bin/python deploy/compile_kernels.py
	touch $@

.venv/.development: .venv/.runtime
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[postgres,s3,dask]' \
		--group test --group lint
	touch $@
