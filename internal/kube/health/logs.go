package health

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	logLines = 20
	logBytes = 256 << 10
	// More logs than this would bury the message that they explain.
	logCount = 5
	// The API server asks a kubelet, which may be the very thing that is down.
	logTimeout = 2 * time.Second
)

var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")

// Log is the end of a container's log. It is for a terminal, and never for status or Events.
type Log struct {
	Pod, Container string
	// Lines have no known secret in them. They, or Problem, are set once the log is read.
	Lines string
	// Problem says why the log could not be read.
	Problem string

	// previous asks for the run before the current one.
	previous bool
}

// AddLogs returns the verdicts with the last lines of the logs that they name, if Logs is set.
// It takes two seconds at most. Call it once the verdicts are final, and before their pods are deleted.
func (e Examiner) AddLogs(ctx context.Context, verdicts []Result) []Result {
	if !e.Logs {
		return verdicts
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	verdicts = slices.Clone(verdicts)
	var group sync.WaitGroup
	asked := 0
	for i := range verdicts {
		if verdict := &verdicts[i]; verdict.Log.Container != "" && asked < logCount {
			asked++
			group.Go(func() { e.readLog(ctx, verdict.Object.Namespace, &verdict.Log) })
		}
	}
	group.Wait()
	return verdicts
}

// FinalLogs returns the last lines of each container in the newest pod of a Job or Pod, if Logs is set.
func (e Examiner) FinalLogs(ctx context.Context, live *unstructured.Unstructured) []Log {
	if !e.Logs {
		return nil
	}
	pods := e.readPods(ctx, live)
	if len(pods) == 0 {
		return nil
	}
	pod := pods[len(pods)-1]
	logs := make([]Log, min(len(pod.Spec.Containers), logCount))
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var group sync.WaitGroup
	for i := range logs {
		logs[i] = Log{Pod: pod.Name, Container: pod.Spec.Containers[i].Name}
		group.Go(func() { e.readLog(ctx, pod.Namespace, &logs[i]) })
	}
	group.Wait()
	return logs
}

func (e Examiner) readLog(ctx context.Context, namespace string, log *Log) {
	options := &corev1.PodLogOptions{
		Container: log.Container, Previous: log.previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
	}
	result := e.Client.Core.Pods(namespace).GetLogs(log.Pod, options).MaxRetries(0).Do(ctx)
	data, _ := result.Raw()
	log.Pod = e.Secrets.Name(log.Pod)
	switch err := result.Error(); {
	case errors.Is(err, context.DeadlineExceeded):
		log.Problem = "no answer within " + logTimeout.String()
	case err != nil:
		log.Problem = e.quote(err.Error())
	default:
		log.Lines = e.tail(string(data))
	}
}

// tail hides secrets before it cuts anything, since half a secret would not be recognised.
func (e Examiner) tail(log string) string {
	if len(log) >= logBytes {
		// The server has cut the last line.
		log = log[:strings.LastIndexByte(log, '\n')+1]
	}
	log = e.Secrets.Text(strings.ReplaceAll(colourCode.ReplaceAllString(log, ""), "\r\n", "\n"))
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	lines = lines[max(0, len(lines)-logLines):]
	for i, line := range lines {
		lines[i] = clip(line)
	}
	return strings.Join(lines, "\n")
}
