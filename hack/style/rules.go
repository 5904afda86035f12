package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

const (
	hiddenStatement = "an if or switch may only declare variables before its condition: give this statement a line of its own"
	mapAsTernary    = "a map from bool stands in for an if: write the if"
	callInEdit      = "this function only edits the object, and its edit may never be stored: make the call before or after the write"
)

// editingWrites take a function that edits an object in memory, and then send the result.
var editingWrites = []string{"kube.UpdateStatus", "kube.Patch"}

type finding struct {
	at     token.Pos
	advice string
}

func findingsIn(file *ast.File) []finding {
	var findings []finding
	for node := range ast.Preorder(file) {
		switch {
		case hidesStatement(node):
			findings = append(findings, finding{node.Pos(), hiddenStatement})
		case isMapAsTernary(node):
			findings = append(findings, finding{node.Pos(), mapAsTernary})
		case usesContextInEdit(node):
			findings = append(findings, finding{node.Pos(), callInEdit})
		}
	}
	return findings
}

func hidesStatement(node ast.Node) bool {
	var first ast.Stmt
	switch node := node.(type) {
	case *ast.IfStmt:
		first = node.Init
	case *ast.SwitchStmt:
		first = node.Init
	}
	assignment, isAssignment := first.(*ast.AssignStmt)
	return first != nil && (!isAssignment || assignment.Tok != token.DEFINE)
}

func isMapAsTernary(node ast.Node) bool {
	index, isIndex := node.(*ast.IndexExpr)
	if !isIndex {
		return false
	}
	literal, isLiteral := ast.Unparen(index.X).(*ast.CompositeLit)
	if !isLiteral {
		return false
	}
	mapType, isMap := literal.Type.(*ast.MapType)
	return isMap && types.ExprString(mapType.Key) == "bool"
}

// usesContextInEdit takes a context as the sign of a side effect, since every call to the outside needs one.
func usesContextInEdit(node ast.Node) bool {
	call, isCall := node.(*ast.CallExpr)
	if !isCall || len(call.Args) == 0 || !slices.Contains(editingWrites, types.ExprString(call.Fun)) {
		return false
	}
	for inner := range ast.Preorder(call.Args[len(call.Args)-1]) {
		if name, isName := inner.(*ast.Ident); isName && name.Name == "ctx" {
			return true
		}
	}
	return false
}
