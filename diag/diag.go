// Package diag describes what gradc finds wrong with a model: a stable code,
// the user's line, the other lines involved, and fixes.
package diag

// A Code names a kind of finding. Codes never change.
type Code string
