package manifest

import (
	"encoding/base64"
	"fmt"

	"github.com/skeg-dev/skeg/internal/redact"
	"github.com/skeg-dev/skeg/plan"
)

// SecretValues returns the decoded data of a Secret, and nothing for any other object.
func (o Object) SecretValues() []string {
	if !o.ID().IsCore("Secret") {
		return nil
	}
	var secrets []string
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Object[field].(map[string]any)
		for _, value := range entries {
			if value == nil {
				continue
			}
			text := fmt.Sprint(value)
			secrets = append(secrets, text)
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
				secrets = append(secrets, string(decoded))
			}
		}
	}
	return secrets
}

// Scrub hides a Secret's own data, however short and also in pieces, in the server's answer to it.
func (o Object) Scrub(err error) error {
	var own redact.Redactor
	data := o.SecretValues()
	own.Add(data...)
	if len(data) == 0 {
		return own.Error(err)
	}
	return redact.Pieces(own.Error(err), data, `secrets "`+o.GetName()+`" `+o.GetNamespace()+"/"+o.GetName()+" "+plan.Hidden)
}
