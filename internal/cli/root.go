// Package cli is skeg's command line: flags and printing. Results go to stdout, all else to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/skeg-dev/skeg/internal/engine/report"
)

var (
	errInterrupted = errors.New("interrupted")
	// errChanges is exit code 2 of `plan --detailed-exitcode`.
	errChanges = errors.New("the plan has changes")
)

// app is what all commands share.
type app struct {
	terminal *terminal
	cluster  clusterFlags
	cacheDir string
	// backupDir is set only for commands that write.
	backupDir string
}

// Main runs the command line and returns the exit code.
func Main() int {
	// Helm's libraries log to the default loggers, and some of their messages quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetLogger(logr.Discard())

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	go func() {
		<-signals
		// A second signal ends the process at once.
		signal.Stop(signals)
		cancel(errInterrupted)
	}()

	a := &app{terminal: newTerminal()}
	root := a.root()
	root.SetArgs(arguments(os.Args))
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errChanges):
		return 2
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		err = errInterrupted
	}
	a.terminal.say("error: " + report.Printable(err.Error()))
	return 1
}

// Commands returns the tree of commands, to be described and not run.
func Commands() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "skeg",
		Short: "Keep Helm releases at their declared state",
		Example: `  skeg plan -f web.yaml
  skeg apply -f web.yaml
  skeg status web`,
		Version:       buildVersion().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	a.cluster.bind(root.PersistentFlags())
	root.PersistentFlags().StringVar(&a.cacheDir, "cache-dir", "",
		"Folder for cached charts and git mirrors (default: skeg in the user's cache folder)")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Change releases:", []*cobra.Command{a.planCommand(), a.applyCommand(), a.deleteCommand(), a.rollbackCommand(), a.rotateCommand()}},
		{"Look at releases:", []*cobra.Command{a.statusCommand(), a.historyCommand(), a.valuesCommand(), a.renderCommand(), a.rbacCommand()}},
		{"Ship releases in one file:", []*cobra.Command{a.bundleCommand()}},
		{"Move to skeg:", []*cobra.Command{a.importCommand(), a.migrateCommand()}},
		{"Save and restore custom resources:", []*cobra.Command{a.backupCommand(), a.restoreCommand()}},
		{
			"Run and steer the operator:", []*cobra.Command{
				a.installCommand(), a.operatorCommand(), a.syncCommand(), a.suspendCommand(true), a.suspendCommand(false),
			},
		},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.versionCommand())
	addCobrasCommands(root)
	return root
}

// addCobrasCommands adds help and completion before cobra would, to give them examples too.
func addCobrasCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  skeg help plan"
		case "completion":
			command.Example = "  source <(skeg completion bash)"
			for _, shell := range command.Commands() {
				shell.Example = "  skeg completion " + shell.Name()
			}
		}
	}
}
