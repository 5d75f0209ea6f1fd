package dispatch

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/chatweir/chatweir/agents"
	"github.com/chatweir/chatweir/internal/engine/step"
	"github.com/chatweir/chatweir/internal/text/fit"
	"github.com/chatweir/chatweir/schemas"
)

// What an agent's report may add to a trace and a conversation.
const (
	maxRunSteps      = 100
	maxStepField     = 128
	maxRemarksBytes  = 1024
	maxTranscription = 64 << 10
	// sameRemarkEvery is how often the log repeats a remark that every run of an agent makes.
	sameRemarkEvery = time.Minute
)

// takeReport gives the run what its agent has reported since the last call, and returns the whole report.
func (m *dispatcher) takeReport(tx step.Tx, run *run) agents.Report {
	attempt := run.attempt
	if attempt == nil {
		return agents.Report{}
	}
	report, taken := attempt.Report(), attempt.taken
	attempt.taken = report

	used := schemas.Usage{
		InputTokens:  report.Usage.InputTokens - taken.Usage.InputTokens,
		OutputTokens: report.Usage.OutputTokens - taken.Usage.OutputTokens,
	}
	run.Usage = run.Usage.Plus(used)
	m.spend(tx, run, used.Total())
	for _, step := range report.Steps[len(taken.Steps):] {
		if len(run.Steps) < maxRunSteps {
			step.Kind, step.Name, step.Status = fit.Text(step.Kind, maxStepField), fit.Text(step.Name, maxStepField), fit.Text(step.Status, maxStepField)
			run.Steps = append(run.Steps, step)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(report.Transcriptions)) {
		if text := report.Transcriptions[id]; id != "" && text != taken.Transcriptions[id] {
			m.addTranscription(tx, run, id, fit.Text(text, maxTranscription))
		}
	}
	if len(report.Remarks) > len(taken.Remarks) {
		m.logRemarks(tx, run)
	}
	return report
}

func (m *dispatcher) addTranscription(tx step.Tx, run *run, id, text string) {
	transcribe := func(file *schemas.Media) bool {
		if file.ID != id {
			return false
		}
		file.Text, file.Transcribed = text, true
		return true
	}
	if run.changeFiles(transcribe) {
		m.saveJob(tx, run)
	}
	m.rememberFile(tx, run.facts.SessionID, transcribe)
}

func (attempt *attempt) remarks() string {
	return fit.Text(strings.Join(attempt.taken.Remarks, " "), maxRemarksBytes)
}

func (m *dispatcher) logRemarks(tx step.Tx, run *run) {
	load, remark := run.attempt.load, run.attempt.remarks()
	if remark == load.remark && tx.Now().Sub(load.remarkedAt) < sameRemarkEvery {
		return
	}
	load.remark, load.remarkedAt = remark, tx.Now()
	m.Roster.Load().Log.Warn("an agent's answer needs a look", "agent", run.attempt.agent.Name, "ref", run.event.Ref, "remark", remark)
}

// report returns what the trace says of a run that has ended, or nil if there is nothing to say.
func (run *run) report() *schemas.RunReport {
	report := schemas.RunReport{Attempts: run.Failed + run.Stopped, Usage: run.Usage, Steps: run.Steps}
	if attempt := run.attempt; attempt != nil {
		report.Attempts = attempt.number
		if attempt.agent.Name != run.lane.Group {
			report.AnsweredBy = attempt.agent.Name
		}
	}
	if report.Attempts == 1 {
		report.Attempts = 0
	}
	if report.Attempts == 0 && report.AnsweredBy == "" && report.Usage.Total() == 0 && len(report.Steps) == 0 {
		return nil
	}
	return &report
}
