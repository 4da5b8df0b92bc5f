// Package chartfs reads a chart's files from an fs.FS or an archive, as Helm does, and digests them.
// It touches only the file system or reader that it is given.
//
// Packed subcharts come out unpacked, so that one size limit covers every level and no later
// stage meets an archive. Modification times are dropped.
package chartfs
