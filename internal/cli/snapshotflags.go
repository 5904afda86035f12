package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/robfig/cron/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/fsutil"
)

// scheduleFlags are those of berth up for the snapshots that the hub takes by itself.
type scheduleFlags struct {
	flags      *pflag.FlagSet
	when       string
	folder     string
	keep       int
	recipients []string
}

func addScheduleFlags(cmd *cobra.Command) *scheduleFlags {
	s := &scheduleFlags{flags: cmd.Flags()}
	s.flags.StringVar(&s.when, "snapshot-schedule", "", "save a snapshot at the times of this `CRON` expression, in UTC, such as @daily")
	s.flags.StringVar(&s.folder, "snapshot-dir", "",
		"save those, and the one before an upgrade, in `DIR` (default snapshots in the data directory)")
	s.flags.IntVar(&s.keep, "snapshot-keep", 7, "how many scheduled snapshots to keep")
	s.flags.StringArrayVar(&s.recipients, "snapshot-recipient", nil,
		"encrypt them for this public age `KEY`, or those in this file (repeatable)")
	cobra.CheckErr(cmd.MarkFlagDirname("snapshot-dir"))
	return s
}

func (s *scheduleFlags) parse(dir datadir.Dir) (_ *snapshot.Schedule, err error) {
	schedule := &snapshot.Schedule{Keep: s.keep}
	schedule.Folder, err = filepath.Abs(cmp.Or(s.folder, dir.Snapshots()))
	if err != nil {
		return nil, err
	}
	schedule.Recipients, err = parseRecipients(s.recipients)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--snapshot-recipient: %w", err)
	case s.keep < 1:
		return nil, errors.New("--snapshot-keep must be 1 or more")
	case s.when == "" && s.flags.Changed("snapshot-keep"):
		return nil, errors.New("--snapshot-keep needs --snapshot-schedule, without which no snapshots are saved")
	case s.when == "":
		return schedule, nil
	}
	schedule.When, err = cron.ParseStandard("CRON_TZ=UTC " + s.when)
	if err == nil && schedule.When.Next(time.Now()).IsZero() {
		err = errors.New("that day never comes")
	}
	if err != nil {
		return nil, fmt.Errorf(`--snapshot-schedule %q: %w; give five fields in quotes, such as "0 3 * * *", or @daily, or "@every 6h"`,
			s.when, err)
	}
	return schedule, nil
}

// parseRecipients takes public keys, and the paths of files with such keys. No error repeats a key, which may be the private one.
func parseRecipients(values []string) (all []age.Recipient, _ error) {
	for _, value := range values {
		text := strings.TrimSpace(value)
		if !strings.HasPrefix(strings.ToLower(text), "age") || fsutil.MayExist(value) {
			var err error
			text, err = readKeyFile(value)
			if err != nil {
				return nil, fmt.Errorf("%w; give a public key, which begins with age1, or a file of such keys", err)
			}
		}
		if strings.Contains(text, "AGE-SECRET-KEY-") {
			return nil, errors.New("that is a private key, which should not be on the hub: give the public one, which age-keygen -y prints")
		}
		recipients, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s is no public age key, or file of such keys: %w", value, err)
		}
		all = append(all, recipients...)
	}
	return all, nil
}

func readIdentities(paths []string) (all []age.Identity, _ error) {
	for _, path := range paths {
		if strings.HasPrefix(path, "AGE-SECRET-KEY-") {
			return nil, errors.New("give the path of a file with the key, since other users of this machine can read a command's arguments")
		}
		text, err := readKeyFile(path)
		if err != nil {
			return nil, err
		}
		identities, err := age.ParseIdentities(strings.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s has no private age key, as age-keygen writes one: %w", path, err)
		}
		all = append(all, identities...)
	}
	return all, nil
}

// readKeyFile also reads what PowerShell and Notepad write.
func readKeyFile(path string) (string, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(transform.NewReader(io.LimitReader(file, limit), unicode.BOMOverride(transform.Nop)))
	return string(content), err
}
