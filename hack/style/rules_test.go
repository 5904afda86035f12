package main

import (
	"go/parser"
	"go/token"
	"testing"
)

func TestEachRuleFindsItsHabitAndNothingElse(t *testing.T) {
	for statement, want := range map[string]string{
		"if err := f(); err != nil {}":                          "",
		"if err = f(); err != nil {}":                           hiddenStatement,
		"if a {} else if f(); b {}":                             hiddenStatement,
		"switch n++; n {}":                                      hiddenStatement,
		"switch n := f(); n {}":                                 "",
		`_ = map[bool]string{true: "a"}[b]`:                     mapAsTernary,
		`_ = map[string]bool{"a": true}[s]`:                     "",
		"kube.UpdateStatus(ctx, c, o, func() { o.Status = s })": "",
		"kube.UpdateStatus(ctx, c, o, func() { erase(ctx) })":   callInEdit,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p\nfunc _() {\n"+statement+"\n}", 0)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, found := range findingsIn(file) {
			got += found.advice
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", statement, got, want)
		}
	}
}
