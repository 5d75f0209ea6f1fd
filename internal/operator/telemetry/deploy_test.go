package telemetry_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	monitoring = "../../../deploy/monitoring/"
	manual     = "../../../docs/monitoring.md"
)

var (
	metricName = regexp.MustCompile(`\bchatweir_[a-z_]+`)
	labelName  = regexp.MustCompile(`[{,](\w+)(?:=|!=|=~)"`)
)

// checkDocumented compares a scrape with the manual's table, and with the names in alerts and dashboard.
func checkDocumented(t *testing.T, scrape string) {
	labels := map[string][]string{} // by the name of a family, or of a histogram's series
	var families []string
	for line := range strings.Lines(scrape) {
		if declared, ok := strings.CutPrefix(line, "# TYPE chatweir_"); ok {
			families = append(families, "chatweir_"+strings.Fields(declared)[0])
		} else if strings.HasPrefix(line, "chatweir_") {
			labels[metricName.FindString(line)] = matches(labelName, line)
		}
	}

	var documented []string
	for line := range strings.Lines(string(must(os.ReadFile(manual)))) {
		if !strings.HasPrefix(line, "| `chatweir_") {
			continue
		}
		cells := strings.Split(line, "|")
		want := matches(regexp.MustCompile("`(\\w+)`"), cells[2])
		for _, name := range metricName.FindAllString(cells[1], -1) {
			if documented = append(documented, name); !slices.Equal(labels[name], want) {
				t.Errorf("%s has the labels %v, and the manual says %v", name, labels[name], want)
			}
		}
	}
	if slices.Sort(documented); !slices.Equal(documented, families) {
		t.Errorf("the manual's table has\n%v\nand /metrics has\n%v", documented, families)
	}

	selector := regexp.MustCompile(`(chatweir_[a-z_]+)(\{[^}]*\})?`)
	for _, path := range []string{monitoring + "alerts.yml", monitoring + "alerts_test.yml", monitoring + "grafana.json", manual} {
		text := strings.ReplaceAll(string(must(os.ReadFile(path))), `\"`, `"`)
		for _, use := range selector.FindAllStringSubmatch(text, -1) {
			has, exists := labels[use[1]]
			if !exists && !slices.Contains(families, use[1]) {
				t.Errorf("%s names %s, which does not exist", path, use[1])
			}
			for _, label := range matches(labelName, use[2]) {
				if label != "job" && label != "instance" && !slices.Contains(has, label) {
					t.Errorf("%s selects %s by %s, which it lacks", path, use[1], label)
				}
			}
		}
	}
}

// matches returns the first group of each match, sorted.
func matches(pattern *regexp.Regexp, text string) (all []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	slices.Sort(all)
	return all
}

func checkWithPromtool(t *testing.T, scrape string) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CHATWEIR_TEST_ALL") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("promtool is not installed")
	}
	for _, args := range [][]string{
		{"check", "metrics"},
		{"check", "rules", monitoring + "alerts.yml"},
		{"test", "rules", monitoring + "alerts_test.yml"},
		{"check", "rules", dashboardAsRules(t)},
	} {
		promtool := exec.CommandContext(t.Context(), "promtool", args...)
		promtool.Stdin = strings.NewReader(scrape)
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

// dashboardAsRules writes each of the dashboard's queries as a recording rule, and returns the file.
func dashboardAsRules(t *testing.T) string {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	data := must(os.ReadFile(monitoring + "grafana.json"))
	if err := json.Unmarshal(data, &dashboard); err != nil {
		t.Fatal(err)
	}
	rules, count := "groups:\n- name: dashboard\n  rules:\n", 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			count++
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", count, strings.NewReplacer("$__rate_interval", "1m", "$job", "chatweir").Replace(target.Expr))
		}
	}
	if want := strings.Count(string(data), `"expr"`); count != want || count == 0 {
		t.Fatalf("found %d of the dashboard's %d queries", count, want)
	}
	path := filepath.Join(t.TempDir(), "dashboard.yml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
