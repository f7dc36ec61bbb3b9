/* As much of cuBLAS as Sounder calls. Its matrices are column-major. */
#pragma once

#include "cuda_runtime_api.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CUBLAS_STATUS_SUCCESS,
    CUBLAS_STATUS_NOT_INITIALIZED,
    CUBLAS_STATUS_ALLOC_FAILED,
    CUBLAS_STATUS_INVALID_VALUE
} cublasStatus_t;
typedef enum {
    CUBLAS_OP_N,
    CUBLAS_OP_T
} cublasOperation_t;
typedef enum {
    CUDA_R_32F,
    CUDA_R_16BF
} cudaDataType;
typedef enum {
    CUBLAS_COMPUTE_32F
} cublasComputeType_t;
typedef enum {
    CUBLAS_GEMM_DEFAULT
} cublasGemmAlgo_t;
typedef struct blas *cublasHandle_t;

const char *cublasGetStatusString(cublasStatus_t status);
cublasStatus_t cublasCreate(cublasHandle_t *handle);
cublasStatus_t cublasDestroy(cublasHandle_t handle);
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream);
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_turn,
                            cublasOperation_t b_turn, int m, int n, int k, const void *alpha,
                            const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm);

#ifdef __cplusplus
}
#endif
