# The tests that must move much data, and all the simulator's usual seeds. Under the race detector they take too long for .ci/run.
real_tests "^($(paste -sd'|' .ci/load-tests)|TestSeeds)\$" ./e2e ./internal/testkit/sim
