package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/skeg-dev/skeg/internal/engine/backup"
)

// backupList is the JSON form of `skeg backup`.
type backupList struct {
	Backups []backup.Info `json:"backups"`
}

func (a *app) backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup CRD... | --list [CRD...]",
		Short: "Save CRDs with all their objects, or list the backups",
		Long: `Save CRDs with their objects in all namespaces, or list the backups in the folder and the namespace.
skeg also makes a backup by itself before it changes the versions or schema of a CRD, or deletes it,
and before it overwrites data of a Secret that no record holds.`,
		Example: `  skeg backup certificates.cert-manager.io issuers.cert-manager.io
  skeg backup --list -n cert-manager`,
	}
	a.bindBackupDir(command)
	output := bindFormat[backupList](command)
	list := command.Flags().Bool("list", false, "List the backups in the folder and in the namespace")
	inCluster := command.Flags().Bool("in-cluster", false, "Save to Secrets in the namespace instead of the folder")
	command.MarkFlagsMutuallyExclusive("in-cluster", "list")
	command.MarkFlagsMutuallyExclusive("in-cluster", "backup-dir")
	command.RunE = func(command *cobra.Command, names []string) error {
		var infos []backup.Info
		var err error
		if *list {
			infos, err = a.listBackups(command.Context(), names)
		} else {
			infos, err = a.makeBackups(command.Context(), names, *inCluster)
		}
		if len(infos) == 0 && err != nil {
			return err
		}
		return errors.Join(err, a.printBackups(infos, output))
	}
	return command
}

// clusterBackups returns the backups in the current namespace.
func (a *app) clusterBackups() (backup.Secrets, error) {
	releases, err := a.storedEngine()
	if err != nil {
		return backup.Secrets{}, err
	}
	namespace, _ := a.cluster.namespace()
	return backup.Secrets{Client: releases.BackupClient(), Namespace: namespace}, nil
}

func (a *app) makeBackups(ctx context.Context, names []string, inCluster bool) ([]backup.Info, error) {
	if len(names) == 0 {
		return nil, errors.New("name a CRD, such as certificates.cert-manager.io, or give --list")
	}
	secrets, err := a.clusterBackups()
	if err != nil {
		return nil, err
	}
	var store backup.Store = backup.Folder(a.backupDir)
	if inCluster {
		store = secrets
	}
	var infos []backup.Info
	for _, name := range names {
		crd, err := backup.FindCRD(ctx, secrets.Client, name)
		if err != nil {
			return infos, fmt.Errorf("read CRD %s: %w", name, err)
		}
		if crd == nil {
			return infos, fmt.Errorf("there is no CRD %s; give its full name, as `kubectl get crds` prints it", name)
		}
		info, err := store.Save(ctx, backup.Source{Client: secrets.Client, CRD: crd})
		if err != nil {
			return infos, fmt.Errorf("back up %s: %w", name, err)
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// listBackups returns what one place has even if the other cannot be read, oldest first.
func (a *app) listBackups(ctx context.Context, crds []string) ([]backup.Info, error) {
	infos, folderErr := backup.Folder(a.backupDir).List()
	secrets, err := a.clusterBackups()
	if err == nil {
		crdBackups, listErr := secrets.List(ctx)
		saved, savedErr := backup.SavedSecrets(secrets).List(ctx)
		infos = slices.Concat(infos, crdBackups, saved)
		err = cmp.Or(listErr, savedErr)
	}
	infos = slices.DeleteFunc(infos, func(info backup.Info) bool { return len(crds) > 0 && !slices.Contains(crds, info.CRD) })
	slices.SortStableFunc(infos, func(a, b backup.Info) int { return a.Created.Compare(b.Created) })
	return infos, errors.Join(folderErr, err)
}

func (a *app) printBackups(infos []backup.Info, output *format[backupList]) error {
	if output.name == formatJSON {
		return output.printJSON(a.terminal, backupList{append([]backup.Info{}, infos...)})
	}
	if len(infos) == 0 {
		a.terminal.say("No backups found in the folder or the namespace.")
		return nil
	}
	rows := [][]string{{"NAME", "CREATED", "OBJECTS", "RELEASE", "LOCATION"}}
	for _, info := range infos {
		row := []string{info.Name, info.Created.Format(time.RFC3339), strconv.Itoa(info.Objects), info.Release, info.Location}
		if info.Problem != "" {
			row[1] = ""
			row[2] = ""
			row[4] = info.Location + " (" + info.Problem + ")"
		}
		rows = append(rows, row)
	}
	a.terminal.printTable("", rows)
	return nil
}
