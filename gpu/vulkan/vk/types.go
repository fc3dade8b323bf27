package vk

import "unsafe"

// Handles.
type (
	Instance       uintptr
	PhysicalDevice uintptr
	Device         uintptr
	Queue          uintptr
	CommandBuffer  uintptr

	Buffer         uint64
	CommandPool    uint64
	DeviceMemory   uint64
	Pipeline       uint64
	PipelineCache  uint64
	PipelineLayout uint64
	QueryPool      uint64
	Semaphore      uint64
	ShaderModule   uint64
)

// An Allocator stands for the callbacks that would manage the driver's memory. It is always nil.
type Allocator unsafe.Pointer

// A Bool32 is 0 or 1.
type Bool32 uint32

// Structures.
type (
	BaseOutStructure struct {
		SType uint32
		Next  unsafe.Pointer
	}

	ApplicationInfo struct {
		SType              uint32
		Next               unsafe.Pointer
		ApplicationName    *byte
		ApplicationVersion uint32
		EngineName         *byte
		EngineVersion      uint32
		APIVersion         uint32
	}

	InstanceCreateInfo struct {
		SType                 uint32
		Next                  unsafe.Pointer
		Flags                 uint32
		ApplicationInfo       *ApplicationInfo
		EnabledLayerCount     uint32
		EnabledLayerNames     **byte
		EnabledExtensionCount uint32
		EnabledExtensionNames **byte
	}

	ExtensionProperties struct {
		ExtensionName [256]byte
		SpecVersion   uint32
	}

	PhysicalDeviceProperties struct {
		APIVersion        uint32
		DriverVersion     uint32
		VendorID          uint32
		DeviceID          uint32
		DeviceType        uint32
		DeviceName        [256]byte
		PipelineCacheUUID [16]byte
		Limits            PhysicalDeviceLimits
		_                 [6]uint32
	}

	PhysicalDeviceLimits struct {
		_                              [12]uint32
		BufferImageGranularity         uint64
		_                              [40]uint32
		MaxComputeSharedMemorySize     uint32
		_                              [3]uint32
		MaxComputeWorkGroupInvocations uint32
		MaxComputeWorkGroupSize        [3]uint32
		_                              [44]uint32
		TimestampPeriod                float32
		_                              [19]uint32
	}

	PhysicalDeviceProperties2 struct {
		SType      uint32
		Next       unsafe.Pointer
		Properties PhysicalDeviceProperties
	}

	PhysicalDeviceVulkan11Properties struct {
		SType                       uint32
		Next                        unsafe.Pointer
		_                           [12]uint32
		SubgroupSize                uint32
		SubgroupSupportedStages     uint32
		SubgroupSupportedOperations uint32
		_                           [7]uint32
		MaxMemoryAllocationSize     uint64
	}

	PhysicalDeviceVulkan12Properties struct {
		SType                                 uint32
		Next                                  unsafe.Pointer
		_                                     [1]uint32
		DriverName                            [256]byte
		DriverInfo                            [256]byte
		_                                     [1]uint32
		DenormBehaviorIndependence            uint32
		RoundingModeIndependence              uint32
		_                                     [1]uint32
		ShaderSignedZeroInfNanPreserveFloat32 Bool32
		ShaderSignedZeroInfNanPreserveFloat64 Bool32
		ShaderDenormPreserveFloat16           Bool32
		ShaderDenormPreserveFloat32           Bool32
		ShaderDenormPreserveFloat64           Bool32
		_                                     [4]uint32
		ShaderRoundingModeRTEFloat32          Bool32
		ShaderRoundingModeRTEFloat64          Bool32
		_                                     [36]uint32
	}

	PhysicalDeviceSubgroupSizeControlProperties struct {
		SType                        uint32
		Next                         unsafe.Pointer
		MinSubgroupSize              uint32
		MaxSubgroupSize              uint32
		MaxComputeWorkgroupSubgroups uint32
		RequiredSubgroupSizeStages   uint32
	}

	PhysicalDeviceMaintenance4Properties struct {
		SType         uint32
		Next          unsafe.Pointer
		MaxBufferSize uint64
	}

	PhysicalDeviceCooperativeMatrixPropertiesKHR struct {
		SType                            uint32
		Next                             unsafe.Pointer
		CooperativeMatrixSupportedStages uint32
	}

	CooperativeMatrixPropertiesKHR struct {
		SType                  uint32
		Next                   unsafe.Pointer
		MSize                  uint32
		NSize                  uint32
		KSize                  uint32
		AType                  uint32
		BType                  uint32
		CType                  uint32
		ResultType             uint32
		SaturatingAccumulation Bool32
		Scope                  uint32
	}

	PhysicalDeviceFeatures struct {
		_             [39]uint32
		ShaderFloat64 Bool32
		ShaderInt64   Bool32
		_             [14]uint32
	}

	PhysicalDeviceFeatures2 struct {
		SType    uint32
		Next     unsafe.Pointer
		Features PhysicalDeviceFeatures
	}

	PhysicalDeviceVulkan11Features struct {
		SType                    uint32
		Next                     unsafe.Pointer
		StorageBuffer16BitAccess Bool32
		_                        [11]uint32
	}

	PhysicalDeviceVulkan12Features struct {
		SType                        uint32
		Next                         unsafe.Pointer
		_                            [2]uint32
		StorageBuffer8BitAccess      Bool32
		_                            [4]uint32
		ShaderFloat16                Bool32
		_                            [29]uint32
		TimelineSemaphore            Bool32
		BufferDeviceAddress          Bool32
		_                            [2]uint32
		VulkanMemoryModel            Bool32
		VulkanMemoryModelDeviceScope Bool32
		_                            [5]uint32
	}

	PhysicalDeviceSubgroupSizeControlFeatures struct {
		SType                uint32
		Next                 unsafe.Pointer
		SubgroupSizeControl  Bool32
		ComputeFullSubgroups Bool32
	}

	PhysicalDeviceCooperativeMatrixFeaturesKHR struct {
		SType                               uint32
		Next                                unsafe.Pointer
		CooperativeMatrix                   Bool32
		CooperativeMatrixRobustBufferAccess Bool32
	}

	PhysicalDeviceShaderBfloat16FeaturesKHR struct {
		SType                           uint32
		Next                            unsafe.Pointer
		ShaderBFloat16Type              Bool32
		ShaderBFloat16DotProduct        Bool32
		ShaderBFloat16CooperativeMatrix Bool32
	}

	PhysicalDeviceMemoryProperties struct {
		MemoryTypeCount uint32
		MemoryTypes     [32]MemoryType
		MemoryHeapCount uint32
		MemoryHeaps     [16]MemoryHeap
	}

	MemoryType struct {
		PropertyFlags uint32
		HeapIndex     uint32
	}

	MemoryHeap struct {
		Size  uint64
		Flags uint32
	}

	QueueFamilyProperties struct {
		QueueFlags         uint32
		QueueCount         uint32
		TimestampValidBits uint32
		_                  [3]uint32
	}

	DeviceQueueCreateInfo struct {
		SType            uint32
		Next             unsafe.Pointer
		Flags            uint32
		QueueFamilyIndex uint32
		QueueCount       uint32
		QueuePriorities  *float32
	}

	DeviceCreateInfo struct {
		SType                 uint32
		Next                  unsafe.Pointer
		Flags                 uint32
		QueueCreateInfoCount  uint32
		QueueCreateInfos      *DeviceQueueCreateInfo
		EnabledLayerCount     uint32
		EnabledLayerNames     **byte
		EnabledExtensionCount uint32
		EnabledExtensionNames **byte
		EnabledFeatures       *PhysicalDeviceFeatures
	}

	SemaphoreCreateInfo struct {
		SType uint32
		Next  unsafe.Pointer
		Flags uint32
	}

	SemaphoreTypeCreateInfo struct {
		SType         uint32
		Next          unsafe.Pointer
		SemaphoreType uint32
		InitialValue  uint64
	}

	SemaphoreWaitInfo struct {
		SType          uint32
		Next           unsafe.Pointer
		Flags          uint32
		SemaphoreCount uint32
		Semaphores     *Semaphore
		Values         *uint64
	}

	SubmitInfo struct {
		SType                uint32
		Next                 unsafe.Pointer
		WaitSemaphoreCount   uint32
		WaitSemaphores       *Semaphore
		WaitDstStageMask     *uint32
		CommandBufferCount   uint32
		CommandBuffers       *CommandBuffer
		SignalSemaphoreCount uint32
		SignalSemaphores     *Semaphore
	}

	TimelineSemaphoreSubmitInfo struct {
		SType                     uint32
		Next                      unsafe.Pointer
		WaitSemaphoreValueCount   uint32
		WaitSemaphoreValues       *uint64
		SignalSemaphoreValueCount uint32
		SignalSemaphoreValues     *uint64
	}

	BufferCreateInfo struct {
		SType                 uint32
		Next                  unsafe.Pointer
		Flags                 uint32
		Size                  uint64
		Usage                 uint32
		SharingMode           uint32
		QueueFamilyIndexCount uint32
		QueueFamilyIndices    *uint32
	}

	BufferDeviceAddressInfo struct {
		SType  uint32
		Next   unsafe.Pointer
		Buffer Buffer
	}

	BufferCopy struct {
		SrcOffset uint64
		DstOffset uint64
		Size      uint64
	}

	MemoryRequirements struct {
		Size           uint64
		Alignment      uint64
		MemoryTypeBits uint32
	}

	MemoryAllocateInfo struct {
		SType           uint32
		Next            unsafe.Pointer
		AllocationSize  uint64
		MemoryTypeIndex uint32
	}

	MemoryAllocateFlagsInfo struct {
		SType      uint32
		Next       unsafe.Pointer
		Flags      uint32
		DeviceMask uint32
	}

	MemoryBarrier struct {
		SType         uint32
		Next          unsafe.Pointer
		SrcAccessMask uint32
		DstAccessMask uint32
	}

	ShaderModuleCreateInfo struct {
		SType    uint32
		Next     unsafe.Pointer
		Flags    uint32
		CodeSize uintptr
		Code     *uint32
	}

	PushConstantRange struct {
		StageFlags uint32
		Offset     uint32
		Size       uint32
	}

	PipelineLayoutCreateInfo struct {
		SType                  uint32
		Next                   unsafe.Pointer
		Flags                  uint32
		SetLayoutCount         uint32
		SetLayouts             unsafe.Pointer
		PushConstantRangeCount uint32
		PushConstantRanges     *PushConstantRange
	}

	PipelineCacheCreateInfo struct {
		SType           uint32
		Next            unsafe.Pointer
		Flags           uint32
		InitialDataSize uintptr
		InitialData     unsafe.Pointer
	}

	PipelineShaderStageCreateInfo struct {
		SType              uint32
		Next               unsafe.Pointer
		Flags              uint32
		Stage              uint32
		Module             ShaderModule
		Name               *byte
		SpecializationInfo unsafe.Pointer
	}

	PipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
		SType                uint32
		Next                 unsafe.Pointer
		RequiredSubgroupSize uint32
	}

	ComputePipelineCreateInfo struct {
		SType              uint32
		Next               unsafe.Pointer
		Flags              uint32
		Stage              PipelineShaderStageCreateInfo
		Layout             PipelineLayout
		BasePipelineHandle Pipeline
		BasePipelineIndex  int32
	}

	QueryPoolCreateInfo struct {
		SType              uint32
		Next               unsafe.Pointer
		Flags              uint32
		QueryType          uint32
		QueryCount         uint32
		PipelineStatistics uint32
	}

	CommandPoolCreateInfo struct {
		SType            uint32
		Next             unsafe.Pointer
		Flags            uint32
		QueueFamilyIndex uint32
	}

	CommandBufferAllocateInfo struct {
		SType              uint32
		Next               unsafe.Pointer
		CommandPool        CommandPool
		Level              uint32
		CommandBufferCount uint32
	}

	CommandBufferBeginInfo struct {
		SType           uint32
		Next            unsafe.Pointer
		Flags           uint32
		InheritanceInfo unsafe.Pointer
	}
)
