# The tests that must move much data, or try many seeds. Under the race detector they take too long for .ci/run,
# which skips those in .ci/load-tests, and gives these less to do.
lightened=(
  TestSeeds TestRunbook TestEveryPhaseReportsAndLeavesNothing TestBackupUnderLoadAndRestore
  TestKillsUnderLoad TestStopUnderLoadLeavesNoUnknown TestFullDiskLosesNothing 'TestCluster.*'
)
pattern=$(printf '%s\n' "${lightened[@]}" | cat .ci/load-tests - | paste -sd'|')
real_tests "^($pattern)\$" ./e2e ./internal/cli/... ./internal/testkit/sim
