// Package quotes recognises the quotation marks that word processors and web
// pages put in place of ' and ".
package quotes
