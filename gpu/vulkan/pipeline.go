package vulkan

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"unsafe"

	"github.com/gradc/gradc/gpu/vulkan/vk"
	"github.com/gradc/gradc/internal/sys/weakmap"
	"github.com/gradc/gradc/runtime/program"
	"github.com/rogpeppe/go-internal/cache"
)

// A pipeline is a shader that the driver has compiled. All programs and sizes that have the shader share it.
type pipeline struct {
	once   sync.Once
	handle vk.Pipeline
	err    error
}

type digest = [sha256.Size]byte

type pipelines struct {
	mu   sync.Mutex
	live weakmap.Map[digest, pipeline]
	disk diskCache
}

func digestOf(shaders ...program.Shader) (sum digest) {
	h := sha256.New()
	for _, s := range shaders {
		fmt.Fprintln(h, s.Subgroup, len(s.Words))
		h.Write(bytesOf(s.Words))
	}
	h.Sum(sum[:0])
	return sum
}

func bytesOf[T uint32 | uint64 | int64](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(T(0))))
}

func (d *Device) pipeline(s program.Shader) (*pipeline, error) {
	key := digestOf(s)
	d.pipelines.mu.Lock()
	p := d.pipelines.live.Get(key)
	if p == nil {
		p = new(pipeline)
		d.pipelines.live.Put(key, p)
	}
	d.pipelines.mu.Unlock()
	p.once.Do(func() {
		p.handle, p.err = d.compile(s, key)
		if p.err == nil {
			runtime.AddCleanup(p, func(handle vk.Pipeline) { d.vk.DestroyPipeline(d.handle, handle, nil) }, p.handle)
		}
	})
	return p, p.err
}

// compile has the driver compile a shader. Each has a VkPipelineCache and a file of its own, so
// no file grows, and processes that run side by side lose none of each other's work.
func (d *Device) compile(s program.Shader, key digest) (compiled vk.Pipeline, err error) {
	var module vk.ShaderModule
	if err := d.check(d.vk.CreateShaderModule(d.handle, &vk.ShaderModuleCreateInfo{
		SType: vk.StructureTypeShaderModuleCreateInfo, CodeSize: uintptr(len(bytesOf(s.Words))), Code: &s.Words[0],
	}, nil, &module)); err != nil {
		return 0, err
	}
	defer d.vk.DestroyShaderModule(d.handle, module, nil)

	saved := d.pipelines.disk.get("pipeline", key)
	var kept vk.PipelineCache
	if err := d.check(d.vk.CreatePipelineCache(d.handle, &vk.PipelineCacheCreateInfo{
		SType: vk.StructureTypePipelineCacheCreateInfo, InitialDataSize: uintptr(len(saved)), InitialData: unsafe.Pointer(unsafe.SliceData(saved)),
	}, nil, &kept)); err != nil {
		return 0, err
	}
	defer d.vk.DestroyPipelineCache(d.handle, kept, nil)

	info := vk.ComputePipelineCreateInfo{
		SType:  vk.StructureTypeComputePipelineCreateInfo,
		Flags:  vk.PipelineCreateDispatchBaseBit,
		Stage:  d.stage(module, s.Subgroup),
		Layout: d.layout,
	}
	if err := d.check(d.vk.CreateComputePipelines(d.handle, kept, 1, &info, nil, &compiled)); err != nil {
		return 0, err
	}
	if saved == nil {
		d.save(kept, key)
	}
	return compiled, nil
}

func (d *Device) stage(module vk.ShaderModule, subgroup int) vk.PipelineShaderStageCreateInfo {
	info := vk.PipelineShaderStageCreateInfo{
		SType: vk.StructureTypePipelineShaderStageCreateInfo, Stage: vk.ShaderStageComputeBit, Module: module, Name: vk.CString("main"),
	}
	if subgroup == 0 {
		return info
	}
	info.Flags = vk.PipelineShaderStageCreateRequireFullSubgroupsBit
	if d.choosesSubgroup {
		info.Next = unsafe.Pointer(&vk.PipelineShaderStageRequiredSubgroupSizeCreateInfo{
			SType: vk.StructureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo, RequiredSubgroupSize: uint32(subgroup),
		})
	}
	return info
}

func (d *Device) save(kept vk.PipelineCache, key digest) {
	var size uintptr
	if d.vk.GetPipelineCacheData(d.handle, kept, &size, nil) != vk.Success || size == 0 {
		return
	}
	data := make([]byte, size)
	if d.vk.GetPipelineCacheData(d.handle, kept, &size, unsafe.Pointer(&data[0])) == vk.Success {
		d.pipelines.disk.put("pipeline", key, data[:size])
	}
}

// A diskCache is the go command's, in a folder of gradc's. It verifies a checksum, which matters since
// drivers trust what they are given, and it removes what has not been used for some days. It only
// saves time, so nothing that goes wrong with it is an error.
type diskCache struct {
	files  *cache.Cache // nil if there is no folder
	device string
}

func openCache(p *Physical) diskCache {
	c := diskCache{device: fmt.Sprint(p.properties.VendorID, p.properties.DeviceID, p.properties.DriverVersion, p.properties.PipelineCacheUUID)}
	root, err := os.UserCacheDir()
	if err != nil {
		return c
	}
	dir := filepath.Join(root, "gradc", "vulkan")
	if os.MkdirAll(dir, 0o700) != nil {
		return c
	}
	c.files, err = cache.Open(dir)
	if err == nil {
		_ = c.files.Trim()
	}
	return c
}

func (c diskCache) id(what string, key digest) cache.ActionID {
	return sha256.Sum256(fmt.Appendln(nil, c.device, what, key))
}

func (c diskCache) get(what string, key digest) []byte {
	if c.files == nil {
		return nil
	}
	data, _, _ := c.files.GetBytes(c.id(what, key))
	return data
}

func (c diskCache) put(what string, key digest, data []byte) {
	if c.files != nil {
		_ = c.files.PutBytes(c.id(what, key), data)
	}
}
