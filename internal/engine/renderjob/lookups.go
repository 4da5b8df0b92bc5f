package renderjob

import (
	"context"
	"encoding/base64"
	"maps"

	"github.com/skeg-dev/skeg/internal/chart/render"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/redact"
)

// lookupLog passes a render's lookups on, and keeps the answers for a render with stand-ins.
type lookupLog struct {
	ask     askFunc
	answers map[Question]loggedAnswer
}

type loggedAnswer struct {
	object map[string]any
	err    error
}

func (l *lookupLog) lookup(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	question := Question{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	answer, err := l.ask(question)
	if l.answers == nil {
		l.answers = map[Question]loggedAnswer{}
	}
	l.answers[question] = loggedAnswer{answer.Object, err}
	return answer.Object, err
}

// secrets returns the data of the Secrets that were read.
func (l *lookupLog) secrets() (data []string) {
	for question, answer := range l.answers {
		if question.Kind == "Secret" {
			data = append(data, stablevalues.SecretData(answer.object)...)
		}
	}
	return data
}

// public returns the other objects that were read.
func (l *lookupLog) public() (objects []any) {
	for question, answer := range l.answers {
		if question.Kind != "Secret" {
			objects = append(objects, answer.object)
		}
	}
	return objects
}

// replay answers as before, with stand-ins in Secrets. It never asks the cluster, whose audit log would show a name made of stand-ins.
func (l *lookupLog) replay(standIns redact.StandIns) render.Lookup {
	return func(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		answer := l.answers[Question{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}]
		if kind == "Secret" {
			return secretWithStandIns(answer.object, standIns), answer.err
		}
		return answer.object, answer.err
	}
}

// secretWithStandIns takes a Secret or a list of them.
func secretWithStandIns(secret map[string]any, standIns redact.StandIns) map[string]any {
	copied := maps.Clone(secret)
	if items, isList := secret["items"].([]any); isList {
		others := make([]any, len(items))
		for i, item := range items {
			one, _ := item.(map[string]any)
			others[i] = secretWithStandIns(one, standIns)
		}
		copied["items"] = others
	}
	if data, hasData := secret["data"].(map[string]any); hasData {
		others := make(map[string]any, len(data))
		for key, value := range data {
			encoded, _ := value.(string)
			decoded, _ := base64.StdEncoding.DecodeString(encoded) // The server encoded it.
			others[key] = base64.StdEncoding.EncodeToString([]byte(standIns.Text(string(decoded))))
		}
		copied["data"] = others
	}
	return copied
}
