# Trains for an epoch and saves; a second program must then report the same accuracy.
execute_process(COMMAND ${TRAIN} --epochs 1 --save fashion.safetensors
                OUTPUT_VARIABLE trained RESULT_VARIABLE status)
if(status EQUAL 3)
    message("skipped: this needs dataset-fashion-mnist")
    return()
endif()
execute_process(COMMAND ${EVALUATE} fashion.safetensors OUTPUT_VARIABLE loaded)
string(REGEX MATCH "test accuracy: 8[0-9.]+%" accuracy "${trained}")
if(NOT status EQUAL 0 OR NOT accuracy OR NOT loaded MATCHES "${accuracy}")
    message(FATAL_ERROR "trained:\n${trained}loaded:\n${loaded}")
endif()
