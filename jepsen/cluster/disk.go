package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"raftbus/jepsen/sandbox"
)

const diskBytes = 1 << 30

// Controls is memory that is shared with preload/disk.c, in the node.
type Controls struct {
	device                              uint64
	Stalled, Failing, ExtraMicroseconds atomic.Uint64
	SlowedSyncs, FailedSyncs            atomic.Uint64
	syncedBytes                         [1 << 20]atomic.Uint64
}

// Disk is a machine's own file system. Lock it while changing the node's files.
type Disk struct {
	*Controls
	sync.Mutex
	root, controlFile string
}

// File is one of the node's files.
type File struct {
	Path  string
	Size  int64
	inode uint64
}

func newDisk(root string) (*Disk, error) {
	d := &Disk{root: root, controlFile: root + ".controls"}
	if err := sandbox.MountMemory(root, diskBytes); err != nil {
		return nil, err
	}
	file, err := os.Create(d.controlFile)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const size = int(unsafe.Sizeof(*d.Controls))
	var facts syscall.Stat_t
	if err := errors.Join(file.Truncate(int64(size)), syscall.Stat(root, &facts)); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	d.Controls = (*Controls)(unsafe.Pointer(&memory[0]))
	d.device = facts.Dev
	return d, nil
}

func (d *Disk) dataDirectory() string { return filepath.Join(d.root, "data") }

// Files lists what lies in a folder of the data directory, and below it. The node must be down.
func (d *Disk) Files(folder string) (files []File, err error) {
	err = filepath.Walk(filepath.Join(d.dataDirectory(), folder), func(path string, facts fs.FileInfo, err error) error {
		if err == nil && facts.Mode().IsRegular() {
			files = append(files, File{path, facts.Size(), facts.Sys().(*syscall.Stat_t).Ino})
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return files, err
}

// LoseUnsynced returns how many bytes it discarded, leaving out the files that are never synced. The node must be down.
// Most files lose all that was not synced, some end in a torn write, and some were lucky.
func (d *Disk) LoseUnsynced(random *rand.Rand) (lost int64, err error) {
	d.Lock()
	defer d.Unlock()
	files, err := d.Files(".")
	for _, file := range files {
		kept := min(int64(d.syncedBytes[file.inode].Load()), file.Size)
		switch random.IntN(6) {
		case 0:
			kept += random.Int64N(file.Size - kept + 1)
		case 1:
			kept = file.Size
		}
		if name := filepath.Base(file.Path); !strings.HasPrefix(name, "WITNESS") && !strings.HasPrefix(name, "LOG") {
			lost += file.Size - kept
		}
		d.syncedBytes[file.inode].Store(uint64(kept))
		err = errors.Join(err, os.Truncate(file.Path, kept))
		if strings.HasSuffix(file.Path, ".log") && random.IntN(2) == 0 {
			// The write-ahead log is preallocated, so its length can reach the disk before its bytes.
			err = errors.Join(err, os.Truncate(file.Path, file.Size))
		}
	}
	return lost, err
}

// Remove deletes what matches the pattern in the data directory.
func (d *Disk) Remove(pattern string) error {
	d.Lock()
	defer d.Unlock()
	paths, err := filepath.Glob(filepath.Join(d.dataDirectory(), pattern))
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// Fill shrinks the disk until only so many bytes are free.
func (d *Disk) Fill(leftBytes int64) (err error) {
	// A size below what is in use is refused, and the node writes meanwhile.
	for range 100 {
		var room syscall.Statfs_t
		if err = syscall.Statfs(d.root, &room); err == nil {
			err = d.resize(int64(room.Blocks-room.Bfree+1)*room.Bsize + leftBytes)
		}
		if !errors.Is(err, syscall.EINVAL) {
			break
		}
	}
	return err
}

// MakeRoom undoes Fill.
func (d *Disk) MakeRoom() error { return d.resize(diskBytes) }

func (d *Disk) resize(bytes int64) error {
	return os.NewSyscallError("mount", syscall.Mount("", d.root, "", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes)))
}
