PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs

demo: .venv/.run
	$(BIN)/chipless demo

test: .venv/.test
	$(BIN)/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/ascend_w4a4.py
	$(BIN)/python benchmarks/ascend_launches.py
	$(BIN)/python benchmarks/ascend_timing.py
	$(BIN)/python benchmarks/idle_allocations.py
	$(BIN)/python benchmarks/tensix_matmul.py
	$(BIN)/python benchmarks/amd_launches.py
	$(BIN)/python benchmarks/amd_transpiler.py
	$(BIN)/python benchmarks/amd_triton.py
	$(BIN)/python benchmarks/fixes.py
	$(BIN)/python benchmarks/rknpu_matmul.py
	$(BIN)/python benchmarks/rknpu_sizes.py
	$(BIN)/python benchmarks/rknpu_lint.py
	$(BIN)/python benchmarks/svdquant_linear.py
	$(BIN)/python benchmarks/svdquant_model.py
	$(BIN)/python benchmarks/svdquant_diffusion.py
	$(BIN)/python benchmarks/svdquant_loading.py
	$(BIN)/python benchmarks/svdquant_launch.py

docs: .venv/.run
	$(BIN)/python docs/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.test .venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
