package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/compat/importer"
	"github.com/skeg-dev/skeg/internal/kube/cluster"
)

// deliverSecrets gets secret values to where the printed resources look for them, past the terminal.
func (a *app) deliverSecrets(ctx context.Context, i *importing, results []importer.Result) error {
	var secrets []corev1.Secret
	var names []string
	for _, result := range results {
		for _, secret := range result.Secrets {
			secrets = append(secrets, secret)
			names = append(names, secret.Namespace+"/"+secret.Name)
		}
	}
	listed := strings.Join(names, ", ")
	if i.secretsFile != "" {
		// Also when it is empty, so that a script can pass it on.
		if err := writeSecrets(i.secretsFile, results); err != nil {
			return err
		}
		a.terminal.say(fmt.Sprintf("wrote %s with %d Secrets; keep it out of git unless you encrypt it", i.secretsFile, len(secrets)))
	}
	switch {
	case len(secrets) == 0:
	case i.createSecrets:
		if err := a.terminal.confirm(ctx, *i.yes, "Create the Secrets "+listed+"?"); err != nil {
			return err
		}
		return a.createSecrets(ctx, secrets)
	case i.secretsFile == "":
		a.terminal.say("the resources need the Secrets " + listed + "; to make them, run this again with --secrets-file FILE or --create-secrets")
	}
	return nil
}

func writeSecrets(name string, results []importer.Result) error {
	data, err := importer.Secrets(results)
	if err != nil {
		return err
	}
	// An existing file may be readable by others, or be the terminal.
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is left as it is; give --secrets-file a new name", name)
	}
	if err != nil {
		return fmt.Errorf("write the Secrets: %w", err)
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(fmt.Errorf("write the Secrets: %w", err), os.Remove(name))
	}
	return nil
}

func (a *app) createSecrets(ctx context.Context, secrets []corev1.Secret) error {
	config, err := a.cluster.config()
	if err != nil {
		return err
	}
	clients, err := cluster.Connect(config, 0)
	if err != nil {
		return err
	}
	var errs []error
	for _, secret := range secrets {
		api := clients.Writer.Core.Secrets(secret.Namespace)
		name := secret.Namespace + "/" + secret.Name
		_, err := api.Create(ctx, &secret, metav1.CreateOptions{FieldManager: "skeg"})
		outcome := "created"
		if apierrors.IsAlreadyExists(err) {
			var existing *corev1.Secret
			outcome = "unchanged"
			if existing, err = api.Get(ctx, secret.Name, metav1.GetOptions{}); err == nil &&
				!maps.EqualFunc(existing.Data, secret.Data, bytes.Equal) {
				err = errors.New("it exists with other content, and is left as it is; delete it to have it made anew")
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("create the Secret %s: %w", name, err))
			continue
		}
		a.terminal.say("Secret/" + name + " " + outcome)
	}
	return errors.Join(errs...)
}
