// TensorRT's headers include the CUDA toolkit's file of this name for two types. With this one, they need no toolkit.
#pragma once

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
