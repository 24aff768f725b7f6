# Each target installs what it needs first, and says so. docs/development.md has the details.

PROFILE ?= release
PORT ?= 9092
SETTLED := $(or $(CARGO_TARGET_DIR),target)/$(PROFILE:dev=debug)/settled

.PHONY: build test demo kafka bench bench-wide lint

# The binary, at target/release/settled.
build:
	@scripts/setup rust rocksdb
	scripts/cargo build --locked --profile $(PROFILE)

# Every test, on a real Apache Kafka. With ARGS, only cargo test runs, and gets them.
test:
	@scripts/setup rust rocksdb
	scripts/cargo test --locked --no-run $(filter-out --doc,$(ARGS))
	scripts/with-kafka scripts/cargo test --locked --no-fail-fast $(ARGS)
	$(if $(ARGS),,scripts/test-deploy)

# The shop example, end to end.
demo: build
	@scripts/demo "$(SETTLED)"

# A broker to play with, until Ctrl-C. Its data stays in target/kafka.
kafka:
	@scripts/setup java
	@echo "Starting Kafka on 127.0.0.1:$(PORT). Ctrl-C stops it."
	@scripts/kafka/broker target/kafka $(PORT)

# Settled against Kafka Streams and Flink. ARGS=--help lists the options.
bench: build
	@scripts/setup java python
	benches/bench.py --settled "$(SETTLED)" $(ARGS)

# Settled alone, on other shapes of input. ARGS=--help lists the options.
bench-wide: build
	@scripts/setup java bench
	benches/wide/run --settled "$(SETTLED)" $(ARGS)

lint:
	@scripts/setup rust rocksdb java linters
	scripts/lint
