xgrad_program(mpi_tests parameters.cpp gpus.cpp)
target_link_libraries(mpi_tests PRIVATE xgrad::mpi)
xgrad_share_headers(mpi_tests -O0)

set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
set(tests "mpi: 2 ranks" "mpi: 3 ranks")
add_test(NAME "mpi: 2 ranks" COMMAND ${launch} 2 $<TARGET_FILE:mpi_tests>)
add_test(NAME "mpi: 3 ranks" COMMAND ${launch} 3 $<TARGET_FILE:mpi_tests>)
if(TARGET docs_parallel)
    list(APPEND tests "mpi: the code in docs/parallel.md runs")
    add_test(NAME "mpi: the code in docs/parallel.md runs" COMMAND ${launch} 2 $<TARGET_FILE:docs_parallel>)
endif()
if(TARGET fashion_mnist)
    list(APPEND tests "mpi: two ranks train Fashion-MNIST as one does")
    add_test(NAME "mpi: two ranks train Fashion-MNIST as one does"
             COMMAND ${CMAKE_COMMAND} "-DLAUNCH=${launch}" -DTRAIN=$<TARGET_FILE:fashion_mnist>
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/fashion.cmake)
endif()

# Open MPI must be told that root and few cores are fine. The ranks talk through shared memory.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_btl=^tcp,openib,ofi OMPI_MCA_btl_vader_single_copy_mechanism=none
    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT "${environment}" PROCESSORS 2 TIMEOUT 120
                     SKIP_REGULAR_EXPRESSION "skipped:")
