package supervisor

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
)

const wantedImage = "set mysql.image to one with MySQL 8.4 or Percona Server 8.4"

var versionPattern = regexp.MustCompile(`\bVer ((\d+)\.(\d+)\.\d+)`)

// CheckImage says why berth cannot run the mysqld of this container.
func CheckImage() error {
	_, err := findMysqld()
	return err
}

// findMysqld keeps a server of another series from the data, which a later one would convert for good.
func findMysqld() (string, error) {
	for _, name := range []string{"mysqld", "/usr/sbin/mysqld"} {
		if path, err := exec.LookPath(name); err == nil {
			output, err := exec.Command(path, "--no-defaults", "--version").CombinedOutput()
			if err != nil {
				return "", fmt.Errorf("the image's mysqld does not run (%w: %.200q): %s", err, output, wantedImage)
			}
			return path, checkVersion(string(output))
		}
	}
	return "", errors.New("the image has no mysqld: " + wantedImage)
}

// checkVersion takes what mysqld --version prints. Within 8.4, MySQL supports a step in either direction.
func checkVersion(output string) error {
	found := versionPattern.FindStringSubmatch(output)
	if found == nil {
		return fmt.Errorf("the image's mysqld gives no version in %.200q: %s", output, wantedImage)
	}
	major, _ := strconv.Atoi(found[2])
	minor, _ := strconv.Atoi(found[3])
	switch {
	case major == 8 && minor == 4:
		return nil
	case major < 8 || (major == 8 && minor < 4):
		return fmt.Errorf("the image has MySQL %s, which cannot open the data of 8.4: %s", found[1], wantedImage)
	}
	return fmt.Errorf("the image has MySQL %s, which berth does not run, and from which there is no way back to 8.4: %s",
		found[1], wantedImage)
}
