# The tests that must move much data. Under the race detector they take too long for .ci/run, which
# skips those in .ci/load-tests, and gives these less to do.
lightened='TestSeeds|TestRunbook|TestBackupUnderLoadAndRestore|TestKillsUnderLoad|TestStopUnderLoadLeavesNoUnknown|TestFullDiskLosesNothing'
real_tests "^($(paste -sd'|' .ci/load-tests)|$lightened)\$" ./e2e ./internal/cli ./internal/testkit/sim
