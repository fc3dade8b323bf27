package docs_test

// A command in the manual is not run, since most need the reader's files, a download or minutes.
// Its paths must exist, and its flags must be ones that its program has.

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	shellWord  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	assignment = regexp.MustCompile(`^\w+=`)
	// A placeholder is in capitals, or is a name that a page has had the reader make.
	placeholder = regexp.MustCompile(`\b[A-Z]{3,}\b|^(\./model|\./classify|even|gpu-bench/gpu\.py)$`)

	otherPrograms = strings.Fields("apt-get cd codesign cp curl export git mkdir tensorboard")
	goCommands    = strings.Fields("build doc generate get install list mod run test tool vet")
	goTestFlags   = strings.Fields("bench benchtime count cpu exec fuzz fuzztime race run short tags timeout v")
	// selectedKinds gives, for each flag of go test that takes a pattern, how the functions that it selects begin.
	selectedKinds = map[string]string{"-run": "Test", "-bench": "Benchmark", "-fuzz": "Fuzz"}
)

// checkScript checks each command of a shell script.
func (p page) checkScript(script string) (err error) {
	script = strings.NewReplacer("\\\n", " ", "$(", " && ", ")/", " # ").Replace(script)
	for line := range strings.Lines(script) {
		words := shellWord.FindAllString(line, -1)
		if comment := slices.Index(words, "#"); comment >= 0 {
			words = words[:comment]
		}
		var command []string
		for _, word := range append(words, "&&") {
			switch {
			case word == "&&" || word == "|":
				err = errors.Join(err, p.checkCommand(command))
				command = nil
			case len(command) == 0 && assignment.MatchString(word):
				err = errors.Join(err, checkVariable(word))
			default:
				command = append(command, strings.Trim(word, `'"`))
			}
		}
	}
	return err
}

// checkCommandOrPath checks code in a page's prose, if it is a command or a path in the project.
func (p page) checkCommandOrPath(code string) error {
	first, args, _ := strings.Cut(code, " ")
	top, rest, _ := strings.Cut(first, "/")
	isPath := rest != "" && top != "" && exists(top)
	switch {
	case args != "" && (isPath || assignment.MatchString(first) && first == strings.ToUpper(first)):
		return p.checkScript(code)
	case args != "" && slices.Contains([]string{"go", "gradc", "python", "python3"}, first):
		return p.checkScript(code)
	case isPath:
		_, err := p.find(first)
		return err
	}
	return nil
}

func (p page) checkCommand(words []string) error {
	if len(words) == 0 || slices.Contains(otherPrograms, words[0]) {
		return nil
	}
	switch program, args := words[0], words[1:]; {
	case program == "gradc":
		return checkGradc(args)
	case program == "go" && len(args) > 0:
		return p.checkGo(args)
	case strings.HasPrefix(program, "python") && len(args) > 0:
		return p.checkScriptFlags(args[0], args[1:])
	case program == ".ci/gpu" && len(args) > 0 && isLocal(args[0]):
		return p.checkGoTest(args)
	case program == "mpirun" && slices.ContainsFunc(args, isLocal): // of an example's binary
		binary := slices.IndexFunc(args, isLocal)
		return p.checkGoRun(append([]string{path.Join("examples", args[binary])}, args[binary+1:]...))
	case strings.Contains(program, "/"):
		return p.checkScriptFlags(program, args)
	}
	return fmt.Errorf("unknown program %s", words[0])
}

func isLocal(arg string) bool { return strings.HasPrefix(arg, "./") }

// find returns the path from the root of what a page names, from its own folder or from the root.
// It returns "" for a placeholder.
func (p page) find(name string) (string, error) {
	if placeholder.MatchString(name) && !exists(name) {
		return "", nil
	}
	local, _, _ := strings.Cut(strings.TrimSuffix(name, "/..."), "@")
	if rest, ok := strings.CutPrefix(local, module); ok {
		local = "." + rest
	}
	if folder := path.Dir(p.path); folder != "docs" && exists(path.Join(folder, local)) {
		return path.Join(folder, local), nil
	}
	if !exists(local) {
		return "", fmt.Errorf("there is no %s", name)
	}
	return path.Clean(local), nil
}

const module = "github.com/gradc/gradc"

var gradcPath = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "tool", "-n", "gradc").Output()
	return strings.TrimSpace(string(out)), err
})

// checkGradc has the real command parse the arguments. A last -h keeps it from acting on them.
func checkGradc(args []string) error {
	if len(args) == 0 || placeholder.MatchString(args[0]) {
		return nil
	}
	gradc, err := gradcPath()
	if err != nil {
		return err
	}
	out, err := exec.Command(gradc, append(slices.Clone(args), "-h")...).CombinedOutput()
	message, _, _ := strings.Cut(string(out), "\n")
	_, refused, _ := strings.Cut(message, `invalid value "`)
	refused, _, _ = strings.Cut(refused, `"`)
	if err == nil || placeholder.MatchString(refused) {
		return nil
	}
	return errors.New(message)
}

func (p page) checkGo(args []string) (err error) {
	switch {
	case !slices.Contains(goCommands, args[0]):
		return fmt.Errorf("unknown command go %s", args[0])
	case args[0] == "tool" && len(args) > 1 && args[1] == "gradc":
		return checkGradc(args[2:])
	case args[0] == "run":
		return p.checkGoRun(args[1:])
	case args[0] == "test":
		return p.checkGoTest(args[1:])
	}
	_, err = p.packages(args)
	return err
}

// packages returns the folders of the packages among the arguments of a go command.
func (p page) packages(args []string) (folders []string, err error) {
	for i, arg := range args {
		if i > 0 && selectedKinds[args[i-1]] != "" {
			continue // a pattern, as in -bench .
		}
		if arg != "." && !isLocal(arg) && !strings.HasPrefix(arg, module+"/") {
			continue
		}
		stem, choices, _ := strings.Cut(strings.TrimSuffix(arg, "}"), "{")
		for choice := range strings.SplitSeq(choices, ",") {
			folder, missing := p.find(stem + choice)
			folders = append(folders, folder)
			err = errors.Join(err, missing)
		}
	}
	return folders, err
}

func (p page) checkGoRun(args []string) error {
	if len(args) > 2 && args[0] == "-tags" {
		args = args[2:]
	}
	if len(args) == 0 {
		return nil
	}
	folder, err := p.find(args[0])
	switch folder {
	case "":
		return err
	case "cmd/gradc":
		return checkGradc(args[1:])
	}
	return checkFlags(folder, args[1:], "h")
}

func (p page) checkGoTest(args []string) error {
	folders, err := p.packages(args)
	if err != nil || slices.Contains(folders, "") {
		return err
	}
	if len(folders) == 0 {
		folders = []string{"."}
	}
	for _, folder := range folders {
		err = errors.Join(err, checkFlags(folder, args, goTestFlags...))
		for i := 1; i < len(args); i++ {
			if kind, ok := selectedKinds[args[i-1]]; ok {
				err = errors.Join(err, checkTestName(folder, kind, args[i]))
			}
		}
	}
	return err
}

// checkTestName fails unless a pattern of go test selects a function of the given kind.
func checkTestName(folder, kind, pattern string) error {
	if slices.Contains([]string{"none", "XXX", "^$"}, pattern) { // these are meant to select nothing
		return nil
	}
	outermost, _, _ := strings.Cut(pattern, "/")
	selects, err := regexp.Compile(outermost)
	if err != nil {
		return err
	}
	for _, m := range regexp.MustCompile(`\nfunc (`+kind+`\w*)`).FindAllStringSubmatch(packageText(folder), -1) {
		if selects.MatchString(m[1]) {
			return nil
		}
	}
	return fmt.Errorf("%s has no %s that matches %s", folder, kind, pattern)
}

var (
	projectImport   = regexp.MustCompile(`"` + regexp.QuoteMeta(module) + `/([^"]+)"`)
	flagDeclaration = regexp.MustCompile(`flag\.\w+\((?:[^",]+, )?"([\w-]+)",`)
	flagUse         = regexp.MustCompile(`^--?([a-z][\w-]*)`)
)

// checkFlags fails if an argument is a flag that is not among the others, and that
// neither a package nor those that it imports declare.
func checkFlags(folder string, args []string, others ...string) error {
	text := packageText(folder)
	imported := map[string]bool{}
	for _, m := range projectImport.FindAllStringSubmatch(text, -1) {
		imported[m[1]] = true
	}
	known := slices.Clone(others)
	for name, source := range sources() {
		if path.Dir(name) == folder || imported[path.Dir(name)] && !strings.HasSuffix(name, "_test.go") {
			for _, m := range flagDeclaration.FindAllStringSubmatch(source, -1) {
				known = append(known, m[1])
			}
		}
	}
	for _, arg := range args {
		if m := flagUse.FindStringSubmatch(arg); m != nil && !slices.Contains(known, m[1]) {
			return fmt.Errorf("%s has no flag %s", folder, m[0])
		}
	}
	return nil
}

// packageText returns the Go files of a folder, end to end.
func packageText(folder string) string {
	var text strings.Builder
	for name, source := range sources() {
		if path.Dir(name) == folder && path.Ext(name) == ".go" {
			text.WriteString(source)
		}
	}
	return text.String()
}

// checkScriptFlags fails unless a Python or shell script exists, and spells each long flag.
func (p page) checkScriptFlags(script string, args []string) error {
	name, err := p.find(script)
	if name == "" {
		return err
	}
	for _, arg := range args {
		if flag := flagUse.FindString(arg); strings.HasPrefix(flag, "--") && !regexp.MustCompile(flag+`[" ]`).MatchString(sources()[name]) {
			return fmt.Errorf("%s has no flag %s", name, flag)
		}
	}
	return nil
}
