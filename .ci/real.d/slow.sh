# The tests that move much data or run many servers. Under the race detector they take too long for .ci/run,
# which skips those in .ci/slow-tests, and gives these less to do.
lightened='TestSeeds|TestKillsUnderLoad|TestClusterSpreadsAndMovesPartitions'
debian chromium-headless-shell
real_tests "^($(paste -sd'|' .ci/slow-tests)|$lightened)\$" ./e2e ./internal/cli/... ./internal/operator/console ./internal/testkit/sim
