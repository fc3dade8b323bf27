package vk

// A Result is what a command returns. A negative one is an error.
type Result int32

// Results.
const (
	Success                   Result = 0
	Incomplete                Result = 5
	ErrorOutOfHostMemory      Result = -1
	ErrorOutOfDeviceMemory    Result = -2
	ErrorInitializationFailed Result = -3
	ErrorDeviceLost           Result = -4
	ErrorIncompatibleDriver   Result = -9
	ErrorTooManyObjects       Result = -10
	ErrorUnknown              Result = -13
)

// Devices and what they can do.
const (
	APIVersion12                             = 1<<22 | 2<<12
	InstanceCreateEnumeratePortabilityBitKHR = 0x1
	PhysicalDeviceTypeIntegratedGPU          = 1
	PhysicalDeviceTypeDiscreteGPU            = 2
	PhysicalDeviceTypeCPU                    = 4
	QueueGraphicsBit                         = 0x1
	QueueComputeBit                          = 0x2
	SubgroupFeatureBasicBit                  = 0x1
	SubgroupFeatureShuffleBit                = 0x10
	ShaderFloatControlsIndependence32BitOnly = 0x0
	ShaderFloatControlsIndependenceAll       = 1
	ComponentTypeFloat16KHR                  = 0
	ComponentTypeFloat32KHR                  = 1
	ComponentTypeBfloat16KHR                 = 1000141000
	ScopeSubgroupKHR                         = 3
	SemaphoreTypeTimeline                    = 1
)

// Memory.
const (
	MemoryPropertyDeviceLocalBit      = 0x1
	MemoryPropertyHostVisibleBit      = 0x2
	MemoryPropertyHostCoherentBit     = 0x4
	MemoryPropertyHostCachedBit       = 0x8
	MemoryHeapDeviceLocalBit          = 0x1
	MemoryAllocateDeviceAddressBit    = 0x2
	BufferUsageTransferSrcBit         = 0x1
	BufferUsageTransferDstBit         = 0x2
	BufferUsageStorageBufferBit       = 0x20
	BufferUsageShaderDeviceAddressBit = 0x20000
)

// Pipelines and commands.
const (
	ShaderStageComputeBit                            = 0x20
	PipelineBindPointCompute                         = 1
	PipelineCreateDispatchBaseBit                    = 0x10
	PipelineShaderStageCreateRequireFullSubgroupsBit = 0x2
	PipelineStageComputeShaderBit                    = 0x800
	PipelineStageTransferBit                         = 0x1000
	PipelineStageBottomOfPipeBit                     = 0x2000
	PipelineStageHostBit                             = 0x4000
	AccessShaderReadBit                              = 0x20
	AccessShaderWriteBit                             = 0x40
	AccessTransferReadBit                            = 0x800
	AccessTransferWriteBit                           = 0x1000
	AccessHostReadBit                                = 0x2000
	QueryTypeTimestamp                               = 2
	QueryResult64Bit                                 = 0x1
	QueryResultWaitBit                               = 0x2
)

// The SType of each structure.
const (
	StructureTypeApplicationInfo                                   = 0
	StructureTypeInstanceCreateInfo                                = 1
	StructureTypePhysicalDeviceProperties2                         = 1000059001
	StructureTypePhysicalDeviceVulkan11Properties                  = 50
	StructureTypePhysicalDeviceVulkan12Properties                  = 52
	StructureTypePhysicalDeviceSubgroupSizeControlProperties       = 1000225000
	StructureTypePhysicalDeviceMaintenance4Properties              = 1000413001
	StructureTypePhysicalDeviceCooperativeMatrixPropertiesKHR      = 1000506002
	StructureTypeCooperativeMatrixPropertiesKHR                    = 1000506001
	StructureTypePhysicalDeviceFeatures2                           = 1000059000
	StructureTypePhysicalDeviceVulkan11Features                    = 49
	StructureTypePhysicalDeviceVulkan12Features                    = 51
	StructureTypePhysicalDeviceSubgroupSizeControlFeatures         = 1000225002
	StructureTypePhysicalDeviceCooperativeMatrixFeaturesKHR        = 1000506000
	StructureTypePhysicalDeviceShaderBfloat16FeaturesKHR           = 1000141000
	StructureTypeDeviceQueueCreateInfo                             = 2
	StructureTypeDeviceCreateInfo                                  = 3
	StructureTypeSemaphoreCreateInfo                               = 9
	StructureTypeSemaphoreTypeCreateInfo                           = 1000207002
	StructureTypeSemaphoreWaitInfo                                 = 1000207004
	StructureTypeSubmitInfo                                        = 4
	StructureTypeTimelineSemaphoreSubmitInfo                       = 1000207003
	StructureTypeBufferCreateInfo                                  = 12
	StructureTypeBufferDeviceAddressInfo                           = 1000244001
	StructureTypeMemoryAllocateInfo                                = 5
	StructureTypeMemoryAllocateFlagsInfo                           = 1000060000
	StructureTypeMemoryBarrier                                     = 46
	StructureTypeShaderModuleCreateInfo                            = 16
	StructureTypePipelineLayoutCreateInfo                          = 30
	StructureTypePipelineCacheCreateInfo                           = 17
	StructureTypePipelineShaderStageCreateInfo                     = 18
	StructureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo = 1000225001
	StructureTypeComputePipelineCreateInfo                         = 29
	StructureTypeQueryPoolCreateInfo                               = 11
	StructureTypeCommandPoolCreateInfo                             = 39
	StructureTypeCommandBufferAllocateInfo                         = 40
	StructureTypeCommandBufferBeginInfo                            = 42
)

// Extensions.
const (
	KHRPortabilityEnumerationExtensionName = "VK_KHR_portability_enumeration"
	KHRMaintenance4ExtensionName           = "VK_KHR_maintenance4"
	KHRCooperativeMatrixExtensionName      = "VK_KHR_cooperative_matrix"
	KHRShaderBfloat16ExtensionName         = "VK_KHR_shader_bfloat16"
	EXTSubgroupSizeControlExtensionName    = "VK_EXT_subgroup_size_control"
	KHRPortabilitySubsetExtensionName      = "VK_KHR_portability_subset"
)
