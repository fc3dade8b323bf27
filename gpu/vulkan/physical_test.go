package vulkan

import (
	"errors"
	"testing"
	"time"

	"github.com/gradc/gradc/gpu/vulkan/vk"
)

func TestChoose(t *testing.T) {
	all := []*Physical{
		{Name: "llvmpipe", Kind: Software, Memory: 64},
		{Name: "Intel UHD 770", Kind: Integrated, Memory: 32},
		{Name: "NVIDIA RTX 3060", Kind: Discrete, Memory: 12},
		{Name: "NVIDIA RTX 4090", Kind: Discrete, Memory: 24},
		{Name: "Radeon HD 7970", Kind: Discrete, Memory: 48, Unusable: errors.New("it is too old")},
	}
	for i, p := range all {
		p.Index = i
	}
	for choice, want := range map[string]int{"": 3, "0": 0, "2": 2, "intel": 1, "nvidia": 3, "3060": 2, "rtx 30": 2} {
		if p, err := Choose(all, choice); err != nil || p.Index != want {
			t.Errorf("%q chooses %v with the error %v, want %d", choice, p, err, want)
		}
	}
	if p := must(Choose(all[:2], ""))(t); p.Kind != Integrated {
		t.Errorf("%s is preferred to a GPU", p.Name)
	}
	for choice, want := range map[string]string{"4": "cannot use Radeon HD 7970: it is too old", "7": "there are 0 (llvmpipe), 1 (", "-1": `"-1"`, "apple": `"apple"`} {
		_, err := Choose(all, choice)
		wantError(t, err, want)
	}
}

func TestMissingFeaturesAreNamed(t *testing.T) {
	var f features
	f.v11.StorageBuffer16BitAccess = 1
	f.v12 = vk.PhysicalDeviceVulkan12Features{StorageBuffer8BitAccess: 1, TimelineSemaphore: 1}
	wantError(t, f.lacking(), "lacks Vulkan's bufferDeviceAddress and shaderInt64: update its driver")
}

// The types are those of a discrete GPU, of which lavapipe has only one.
func TestMemoryTypes(t *testing.T) {
	const local, cached = vk.MemoryPropertyDeviceLocalBit, vk.MemoryPropertyHostCachedBit
	const mapped = vk.MemoryPropertyHostVisibleBit | vk.MemoryPropertyHostCoherentBit
	d := &Device{Physical: new(Physical)}
	for i, flags := range []uint32{0, local, mapped, mapped | cached, local | mapped} {
		d.memory.MemoryTypes[i].PropertyFlags = flags
		d.memory.MemoryTypeCount++
	}
	own, staging := newPool(d, false), newPool(d, true)
	got := [...]uint32{own.memoryType(0b11111), own.memoryType(0b11101), staging.memoryType(0b11111), staging.memoryType(0b10111)}
	if want := [...]uint32{1, 4, 3, 2}; got != want {
		t.Errorf("the types are %v, want %v", got, want)
	}
}

func TestNoiseDoesNotChooseAShader(t *testing.T) {
	if got := [...]int{fastest([]time.Duration{100, 99, 101}), fastest([]time.Duration{100, 80, 79, 90})}; got != [...]int{0, 1} {
		t.Errorf("the choices are %v", got)
	}
}
